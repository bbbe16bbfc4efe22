package simulation

import (
	"time"

	"github.com/runnerkit/runnerkit/providers/fake"
)

// lie has a site's service change its story, or one of its nodes go silent. One
// witness of each job is always left, since no Manager could do without.
func (w *world) lie(s *site, victim string) {
	d := w.dice
	lies := fake.Lies{Skew: pick(d, 0, -2*time.Hour, 2*time.Hour)}
	w.mu.Lock()
	silence := victim != "" && !s.lied && (s.silent || d.percent(20))
	if s.silent = s.silent || silence; !s.silent {
		s.lied, lies.Omit, lies.BusyAsIdle, lies.Offline = true, d.percent(25), d.percent(40), d.percent(15)
		// A log that cannot be read is no witness.
		audible := s.config.ParseOutput && !w.backendConfig.NoLogs && w.faultRate == 0
		if audible && s.config.Style == fake.DeregisterFirst {
			lies.DeleteBusy, lies.NoneRunning = d.percent(70), d.percent(70)
		}
	}
	w.mu.Unlock()
	w.note("pool %s lies: %+v", s.pool.Name, lies)
	if s.provider.SetLies(lies); silence {
		w.note("silence %s", victim)
		w.edit(victim, func(f *facts) { f.harmed, f.cutOff = true, true })
		w.backend.Silence(victim)
	}
}

// misled reports whether a pool's service has lied, so that a healthy runner may look lost and be replaced.
func (w *world) misled(pool string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.site(pool).lied
}
