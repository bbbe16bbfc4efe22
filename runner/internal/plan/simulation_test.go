package plan_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first history to simulate")
	histories = flag.Uint64("histories", 1500, "how many to simulate")
)

func TestPromisesHoldInEveryHistory(t *testing.T) {
	defer debug.SetGCPercent(debug.SetGCPercent(1000)) // The heap is tiny, and would be collected all the time.
	broken := 0
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		script := history(seed)
		if _, violations := play(script, false); len(violations) > 0 {
			if broken++; broken <= 3 {
				transcript, violations := play(shrink(script, promise(violations[0])), true)
				t.Errorf("seed %d: %s\n%s", seed, violations[0], transcript)
			}
		}
	}
	assert.Zero(t, broken, "broken histories, of %d", *histories)
}

func TestASeedReplaysExactly(t *testing.T) {
	for seed := range uint64(50) {
		first, _ := play(history(seed), true)
		second, _ := play(history(seed), true)
		assert.Equal(t, first, second)
	}
}

func promise(violation string) string {
	name, _, _ := strings.Cut(violation, ":")
	return name
}

// shrink drops commands from a script, and words from those that set the stage, while it still breaks the promise.
func shrink(script []string, broken string) []string {
	breaks := func(script []string) bool {
		_, violations := play(script, false)
		return len(violations) > 0 && promise(violations[0]) == broken
	}
	for before := ""; before != fmt.Sprint(script); {
		before = fmt.Sprint(script)
		for i := len(script) - 1; i > 1; i-- {
			if shorter := slices.Delete(slices.Clone(script), i, i+1); breaks(shorter) {
				script = shorter
			}
		}
		for line := range 2 {
			for i := len(strings.Fields(script[line])) - 1; i > 1; i-- {
				shorter := slices.Clone(script)
				if shorter[line] = strings.Join(slices.Delete(strings.Fields(script[line]), i, i+1), " "); breaks(shorter) {
					script = shorter
				}
			}
		}
	}
	return script
}

type dice struct{ *rand.Rand }

func (d dice) pick(from ...string) string { return from[d.IntN(len(from))] }

// maybe returns the word in so many cases of a hundred.
func (d dice) maybe(percent int, word string) string {
	if d.IntN(100) < percent {
		return " " + word
	}
	return ""
}

// history writes the script of one seed. Any lies may come together, so long as one
// witness of a job is left: no planner could do without.
func history(seed uint64) []string {
	d := dice{rand.New(rand.NewPCG(seed, 1))}
	terraform, noOutput, hidesBusy := d.IntN(2) == 0, d.maybe(40, "no-output"), d.maybe(10, "hides-busy")
	provider := noOutput + hidesBusy + d.maybe(20, "hides-jobs") + d.maybe(20, "no-news") + d.maybe(20, "no-judge") + d.maybe(40, "on-pods")
	pool := fmt.Sprintf("pool max=%d spares=%d", 1+d.IntN(4), d.IntN(3)) +
		d.maybe(85, "poll=3m") + d.maybe(25, "job-timeout=4m") + d.maybe(15, "max-age=3m") + d.maybe(15, "grace=2m") + d.maybe(20, "finish-hook")
	several := d.maybe(35, "backends="+d.pick("a,b", "a:1,b", "a:1,b:2,c"))
	pool += several + d.maybe(25, "rollback")
	lies, harms := []string{"news-lost", "news-late"}, []string{"kill", "vanish", "disconnect", "deregister", "break", "withdraw"}
	switch {
	case terraform:
		provider, pool = "terraform"+provider+d.maybe(30, "shared-token"), pool+d.maybe(60, "reusable")
		// On a silent node only the service's list is left to speak for a runner.
		switch lies = append(lies, "not-busy"); {
		case d.IntN(2) == 0:
			lies, harms = append(lies[:2], d.pick("not-busy", "totals")), append(harms, "silence", "silence", "silence")
		case noOutput == "" && d.IntN(2) == 0:
			lies = append(lies[:2], "omits", "omits", "totals")
		default:
			lies = append(lies, "omits", "omits", "offline")
		}
	case d.IntN(3) == 0:
		provider, harms = "github"+provider, append(harms, "silence", "silence", "silence")
	case noOutput == "":
		provider, lies = "github"+provider, append(lies, "omits", "not-busy", "offline", "deletes", "totals", "all", "all")
	default:
		provider, lies = "github"+provider, append(lies, "omits", "not-busy", "offline", "totals")
	}

	script := []string{"provider " + provider, pool, "skew " + d.pick("0s", "-2h", "2h"), "start"}
	add := func(format string, args ...any) { script = append(script, fmt.Sprintf(format, args...)) }
	if d.IntN(2) == 0 {
		script = append(script, "queue 7m", "wait 6s")
	}
	for range 4 + d.IntN(12) {
		runner, span := fmt.Sprint("r", 1+d.IntN(4)), d.pick("2s", "40s", "3m", "6m")
		switch roll := d.IntN(100); {
		case roll < 10 && several != "":
			add("%s", d.pick("pool backends="+d.pick("b", "b,a", "a:2,c"), "outage "+d.pick("a", "a", "b")+" "+d.pick("refuses", "hangs", "full")+" "+span,
				"outage a "+d.pick("refuses", "hangs", "full")+" "+span))
		case roll < 30:
			add("queue %s%s", d.pick("2s", "50s", "3m", "7m"), d.maybe(5, "bound"))
		case roll < 44:
			// A lie does its harm when a runner is to leave, and most of all to a Manager that has just begun.
			script = append(script, d.pick("drain", "drain-runner "+runner, "wait 0s"), "wait "+d.pick("0s", "1s"))
			if kind := d.pick(lies...); kind != "all" {
				add("lie %s %s", kind, span)
			} else {
				script = append(script, "lie not-busy "+span, "lie deletes "+span, "lie totals "+span)
			}
			script = append(script, d.pick("start", "wait 0s"), "wait "+span)
		case roll < 52:
			add("%s %s", d.pick(harms...), runner)
		case roll < 60:
			script = append(script, d.pick("crash", "crash", "crash", "move"), "wait "+d.pick("0s", "5s", "2m"), "start")
		case roll < 70:
			add("%s", d.pick("drain", "drain", "drain", "pause", "resume", "resume", "drain-runner "+runner, "abort-runner "+runner))
		case roll < 71:
			add("abort")
		case roll < 78:
			add("%s", d.pick("rotate", "pool image="+d.pick("v1", "v2", "broken"), fmt.Sprint("pool max=", 1+d.IntN(4)), "pool spares=0", "budget "+d.pick("1", "2", "3 1")))
		case roll < 84:
			add("%s", d.pick("lose-signal", "next-boot "+d.pick("crash", "deaf", "unreachable", "unschedulable")))
		default:
			op := d.pick("launch", "inspect", "ask-provider", "retire", "stop", "conclude", "finish", "remove", "read-demand", "list-registrations", "list-instances")
			add("%s", d.pick(fmt.Sprintf("fail %s %s%s", op, span, d.maybe(50, "after")), fmt.Sprintf("slow %s %s %s", op, span, d.pick("1s", "20s"))))
		}
		add("wait %s", d.pick("0s", "15ms", "35ms", "1s", "6s", "6s", "25s", "70s", "150s"))
	}
	return script
}
