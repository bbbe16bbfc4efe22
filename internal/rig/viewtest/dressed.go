package viewtest

import (
	"context"
	"slices"

	"github.com/runnerkit/runnerkit/providers/fake"
	"github.com/runnerkit/runnerkit/runner"
)

// Dressed is a fake provider that says more than the fake does.
type Dressed struct {
	*fake.Provider
	// Kind replaces "fake".
	Kind string
	// Meter and Job may be nil. Job fills in the rest of a job that has its ID.
	Meter func() runner.Usage
	Job   func(*runner.Job)
}

// Describe implements [runner.Provider].
func (d *Dressed) Describe() runner.ProviderInfo {
	info := d.Provider.Describe()
	if d.Kind != "" {
		info.Kind = d.Kind
	}
	if d.Meter != nil {
		info.Meter = d
	}
	if d.Job != nil {
		info.Watcher = d
	}
	return info
}

// Usage implements [runner.Meter].
func (d *Dressed) Usage() runner.Usage { return d.Meter() }

// Watch implements [runner.ProviderWatcher].
func (d *Dressed) Watch(ctx context.Context, req runner.WatchRequest, report func(runner.ProviderNews)) error {
	return d.Provider.Describe().Watcher.Watch(ctx, req, func(news runner.ProviderNews) {
		if news.Registrations = d.dress(news.Registrations); news.Demand != nil {
			news.Demand = new(d.dressQueue(*news.Demand))
		}
		report(news)
	})
}

// List implements [runner.Provider].
func (d *Dressed) List(ctx context.Context, owner runner.Owner) ([]runner.Registration, error) {
	registrations, err := d.Provider.List(ctx, owner)
	return d.dress(registrations), err
}

// Demand implements [runner.Provider].
func (d *Dressed) Demand(ctx context.Context, owner runner.Owner) (runner.Demand, error) {
	demand, err := d.Provider.Demand(ctx, owner)
	return d.dressQueue(demand), err
}

func (d *Dressed) dressQueue(demand runner.Demand) runner.Demand {
	if d.Job != nil {
		demand.Queue = slices.Clone(demand.Queue)
		for i := range demand.Queue {
			d.Job(&demand.Queue[i].Job)
		}
	}
	return demand
}

func (d *Dressed) dress(plain []runner.Registration) (dressed []runner.Registration) {
	for _, registration := range plain {
		if d.Job != nil && registration.Job.ID != "" {
			d.Job(&registration.Job)
		}
		dressed = append(dressed, registration)
	}
	return dressed
}
