package scaling

import (
	"fmt"
	"math"

	"github.com/runnerkit/runnerkit/internal/fields"
)

// Spare wants n runners more than there are jobs, so that the next n start at once.
func Spare(n int) Scaler { return AddSpare(Demand(), n) }

// AddSpare wants n runners more than inner does, but never more than a ceiling
// that inner sets. A nil inner means [Demand].
func AddSpare(inner Scaler, n int) Scaler { return spare{orDemand(inner), n} }

type spare struct {
	inner Scaler
	n     int
}

func (p spare) Scale(s Snapshot) Decision {
	d := p.inner.Scale(s)
	if p.n > 0 {
		d = d.raise(add(d.Want, p.n), fmt.Sprintf("%d spare", p.n))
	}
	return d
}

func (p spare) Validate() error {
	mistakes := validate(p.inner)
	if p.n < 0 {
		mistakes.Addf("Spare", "is %d: give zero or more runners", p.n)
	}
	return mistakes.Err()
}

// Utilization wants so many runners that jobs keep at most the fraction target of
// them busy, so that spares grow with the load: at 0.8, eight jobs get ten
// runners. With no job it wants none; [AddSpare] or the pool's Min keeps some.
func Utilization(target float64) Scaler { return utilization(target) }

type utilization float64

func (p utilization) Scale(s Snapshot) Decision {
	d := Demand().Scale(s)
	if !p.valid() {
		return d
	}
	// 21 / 0.7 is a hair over 30 in floating point.
	const roundingError = 1e-9
	d.Want = max(d.Want, int(min(math.Ceil(float64(d.Want)/float64(p)-roundingError), math.MaxInt32)))
	d.Reason += fmt.Sprintf(", at %.4g%% utilization", 100*float64(p))
	return d
}

func (p utilization) valid() bool { return p > 0 && p <= 1 }

func (p utilization) Validate() error {
	var mistakes fields.List
	if !p.valid() {
		mistakes.Addf("Utilization", "is %g: give a fraction above 0 and at most 1, such as 0.8", float64(p))
	}
	return mistakes.Err()
}

// raise returns d with Want raised towards want, as far as its ceiling allows.
func (d Decision) raise(want int, why string) Decision {
	if d.Capped || want <= d.Want {
		return d
	}
	d.Want, d.Reason = want, d.Reason+", "+why
	if d.ceiling != nil && want >= *d.ceiling {
		d.Want, d.Capped = *d.ceiling, true
		d.Reason += fmt.Sprintf(", at most %d", d.Want)
	}
	return d
}

func orDemand(inner Scaler) Scaler {
	if inner == nil {
		return Demand()
	}
	return inner
}

// validate returns the mistakes of a wrapped policy.
func validate(inner Scaler) (mistakes fields.List) {
	if v, ok := inner.(interface{ Validate() error }); ok {
		mistakes.Nest("", v.Validate())
	}
	return mistakes
}

// add does not overflow, since "as many as allowed" may be written math.MaxInt.
func add(want, n int) int { return min(want, math.MaxInt-n) + n }
