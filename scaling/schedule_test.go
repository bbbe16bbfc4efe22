package scaling_test

import (
	"fmt"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/runnerkit/runnerkit/scaling"
)

func zone(t require.TestingT, name string) *time.Location {
	location, err := time.LoadLocation(name)
	require.NoError(t, err)
	return location
}

// changes follows Recheck for two days from a date, as a Manager does, and returns
// each change of size with its time in UTC.
func changes(t *testing.T, scaler scaling.Scaler, date string) (all []string) {
	start, err := time.Parse(time.DateOnly, date)
	require.NoError(t, err)
	last := 0
	for now := start; now.Sub(start) < 48*time.Hour; {
		d := scaler.Scale(scaling.Snapshot{Time: now})
		if d.Want != last {
			all, last = append(all, fmt.Sprintf("%s=%d", now.UTC().Format("Mon 15:04"), d.Want)), d.Want
		}
		require.True(t, d.Recheck.After(now))
		now = d.Recheck
	}
	return all
}

func TestScheduleFollowsTheWallClock(t *testing.T) {
	// London skips 01:00 to 02:00 on 29 March 2026, and repeats that hour on 25 October.
	const spring, autumn = "2026-03-28", "2026-10-24"
	friday, sunday := []time.Weekday{time.Friday}, []time.Weekday{time.Sunday}
	for name, test := range map[string]struct {
		window scaling.Window
		date   string
		want   []string
	}{
		"office hours in January":   {scaling.Window{Days: friday, From: "09:00", To: "17:00"}, "2026-01-09", []string{"Fri 09:00=1", "Fri 17:00=0"}},
		"office hours in July":      {scaling.Window{Days: friday, From: "09:00", To: "17:00"}, "2026-07-10", []string{"Fri 08:00=1", "Fri 16:00=0"}},
		"across midnight":           {scaling.Window{Days: friday, From: "22:00", To: "06:00"}, "2026-01-09", []string{"Fri 22:00=1", "Sat 06:00=0"}},
		"up to midnight":            {scaling.Window{Days: friday, From: "22:00", To: "00:00"}, "2026-01-09", []string{"Fri 22:00=1", "Sat 00:00=0"}},
		"a date across a year":      {scaling.Window{Dates: []string{"2026-12-31"}, From: "23:00", To: "01:00"}, "2026-12-31", []string{"Thu 23:00=1", "Fri 01:00=0"}},
		"a day of 23 hours":         {scaling.Window{Days: sunday}, spring, []string{"Sun 00:00=1", "Sun 23:00=0"}},
		"opens in the skipped hour": {scaling.Window{Days: sunday, From: "01:30", To: "03:00"}, spring, []string{"Sun 01:00=1", "Sun 02:00=0"}},
		"shuts in the skipped hour": {scaling.Window{Days: sunday, From: "00:30", To: "01:30"}, spring, []string{"Sun 00:30=1", "Sun 01:00=0"}},
		"inside the skipped hour":   {scaling.Window{Days: sunday, From: "01:15", To: "01:45"}, spring, nil},
		"over the repeated hour":    {scaling.Window{Days: sunday, From: "01:00", To: "02:00"}, autumn, []string{"Sun 00:00=1", "Sun 02:00=0"}},
		"inside the repeated hour": {
			scaling.Window{Days: sunday, From: "01:15", To: "01:45"}, autumn, []string{"Sun 00:15=1", "Sun 00:45=0", "Sun 01:15=1", "Sun 01:45=0"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			test.window.Min = 1
			assert.Equal(t, test.want, changes(t, scaling.Schedule(nil, zone(t, "Europe/London"), test.window), test.date))
		})
	}
}

func TestFirstOpenWindowWins(t *testing.T) {
	scaler := scaling.Schedule(nil, time.UTC,
		scaling.Window{Dates: []string{"2026-01-10"}},
		scaling.Window{From: "12:00", To: "13:00", Spare: 2},
		scaling.Window{From: "09:00", To: "17:00", Min: 5},
	)
	assert.Equal(t, []string{"Fri 09:00=5", "Fri 12:00=2", "Fri 13:00=5", "Fri 17:00=0"}, changes(t, scaler, "2026-01-09"))
}

func TestCeilingHurriesOnlyTheRunnersAboveIt(t *testing.T) {
	scaler := scaling.Schedule(nil, time.UTC, scaling.Window{Max: new(5)})
	over := scaler.Scale(scaling.Snapshot{Time: epoch, Busy: 2, Idle: 6})
	assert.Equal(t, 5, over.Want)
	assert.True(t, over.Capped)
	within := scaler.Scale(scaling.Snapshot{Time: epoch, Busy: 2, Idle: 3})
	assert.Equal(t, 2, within.Want)
	assert.False(t, within.Capped)
}

func TestNothingChangesBeforeRecheck(t *testing.T) {
	// These have a jump of half an hour, one at midnight, and a day that was left out.
	zones := []*time.Location{zone(t, "Europe/London"), zone(t, "Australia/Lord_Howe"), zone(t, "America/Santiago"), zone(t, "Pacific/Apia")}
	clock := rapid.Map(rapid.IntRange(0, 47), func(n int) string { return fmt.Sprintf("%02d:%02d", n/2, n%2*30) })
	rapid.Check(t, func(t *rapid.T) {
		location := rapid.SampledFrom(zones).Draw(t, "zone")
		var windows []scaling.Window
		for size := range 3 {
			windows = append(windows, scaling.Window{
				From: clock.Draw(t, "from"), To: clock.Draw(t, "to"), Min: size + 1,
				Days: rapid.SliceOfN(rapid.Map(rapid.IntRange(0, 6), func(n int) time.Weekday { return time.Weekday(n) }), 0, 4).Draw(t, "days"),
			})
		}
		scaler := scaling.Schedule(nil, location, windows...)
		_, jump := time.Date(2011, time.Month(rapid.IntRange(1, 12).Draw(t, "month")), 1, 0, 0, 0, 0, location).ZoneBounds()
		var standing scaling.Decision
		for now := jump.Add(-30 * time.Hour); now.Before(jump.Add(30 * time.Hour)); now = now.Add(15 * time.Minute) {
			d := scaler.Scale(scaling.Snapshot{Time: now})
			if !now.Before(standing.Recheck) {
				standing = d
			}
			require.Equal(t, standing.Want, d.Want, "at %s", now)
		}
	})
}
