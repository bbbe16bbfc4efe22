package kubernetes

import (
	"context"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/runnerkit/runnerkit/runner"
)

// departures remembers the pods that are being deleted. The kubelet drops such a
// pod and its log as soon as it has ended, which is just when they are wanted. A
// finalizer would cost a write, keep no log, and outlast an uninstall.
type departures struct {
	mu       sync.Mutex
	byName   map[string]*departure
	watchers map[runner.Owner]*watcher
}

// watcher lends a Watch's lifetime to the goroutines that follow logs, since a Backend has none of its own.
type watcher struct {
	ctx       context.Context
	followers sync.WaitGroup
	report    func(runner.BackendNews)
}

// attend lets the logs of owner's pods be followed until leave is called.
func (ds *departures) attend(ctx context.Context, owner runner.Owner, report func(runner.BackendNews)) (leave func()) {
	ctx, cancel := context.WithCancel(ctx)
	w := &watcher{ctx: ctx, report: report}
	ds.mu.Lock()
	defer ds.mu.Unlock()
	if ds.watchers == nil {
		ds.watchers = map[runner.Owner]*watcher{}
	}
	ds.watchers[owner] = w
	return func() {
		ds.mu.Lock()
		if ds.watchers[owner] == w {
			delete(ds.watchers, owner)
		}
		ds.mu.Unlock()
		cancel()
		w.followers.Wait()
	}
}

// spawn runs follow for as long as owner is watched. It returns nil if owner is not.
func (ds *departures) spawn(owner runner.Owner, follow func(context.Context, *watcher)) context.CancelFunc {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	w := ds.watchers[owner]
	if w == nil {
		return nil
	}
	ctx, cancel := context.WithCancel(w.ctx)
	w.followers.Go(func() {
		defer cancel()
		follow(ctx, w)
	})
	return cancel
}

// expect returns the record of a pod that is leaving. ourGrace is that of the
// deletion that Stop is about to ask for, or zero.
func (ds *departures) expect(ref runner.Ref, pod *corev1.Pod, ourGrace int64) *departure {
	ds.mu.Lock()
	d := ds.byName[ref.Name]
	if d == nil {
		if ds.byName == nil {
			ds.byName = map[string]*departure{}
		}
		d = &departure{all: ds, ref: ref, pod: pod}
		ds.byName[ref.Name] = d
	}
	ds.mu.Unlock()
	d.mu.Lock()
	defer d.mu.Unlock()
	if ourGrace != 0 {
		d.ourGrace = ourGrace
	}
	return d
}

func (ds *departures) find(name string) *departure {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	return ds.byName[name]
}

func (ds *departures) names(owner runner.Owner) (names []string) {
	ds.mu.Lock()
	defer ds.mu.Unlock()
	for name, d := range ds.byName {
		if d.ref.Owner == owner {
			names = append(names, name)
		}
	}
	return names
}

func (ds *departures) forget(name string) {
	ds.mu.Lock()
	d := ds.byName[name]
	delete(ds.byName, name)
	ds.mu.Unlock()
	if d == nil {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.follower != nil {
		d.follower.cancel()
	}
}

// departure is what is known of one pod that is leaving or has left.
type departure struct {
	all *departures
	ref runner.Ref

	mu       sync.Mutex
	pod      *corev1.Pod
	deleted  deletion
	ourGrace int64
	follower *follower
	// exitedAt is when the runner's log showed that it has exited, while the pod's status did not.
	exitedAt time.Time
}

// observe records a state of the pod, which may be stale, and returns how it was deleted.
func (d *departure) observe(pod *corev1.Pod) deletion {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.deleted.at.IsZero() {
		d.deleted = deletionOf(pod)
		if d.deleted.foreign && d.ourGrace != 0 {
			// The server cuts the grace of a pod that is on no node.
			d.deleted.foreign = *pod.DeletionGracePeriodSeconds != d.ourGrace && pod.Spec.NodeName != ""
		}
	}
	if runnerStatus(d.pod).State.Terminated == nil {
		// A copy, since pod may be part of a long list.
		d.pod = pod.DeepCopy()
	}
	return d.deleted
}

func (d *departure) last() (*corev1.Pod, deletion) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.pod, d.deleted
}
