package scaling_test

import (
	"fmt"
	"log"
	"time"

	"github.com/runnerkit/runnerkit/scaling"
)

func ExampleSpare() {
	d := scaling.Spare(2).Scale(scaling.Snapshot{Busy: 1, Waiting: 3})
	fmt.Printf("%d: %s\n", d.Want, d.Reason)
	// Output: 6: 1 busy, 3 waiting, 2 spare
}

func ExampleUtilization() {
	d := scaling.Utilization(0.8).Scale(scaling.Snapshot{Busy: 8})
	fmt.Printf("%d: %s\n", d.Want, d.Reason)
	// Output: 10: 8 busy, 0 waiting, at 80% utilization
}

// Policies compose by wrapping.
func ExampleAddSpare() {
	d := scaling.AddSpare(scaling.Utilization(0.5), 1).Scale(scaling.Snapshot{Busy: 2})
	fmt.Printf("%d: %s\n", d.Want, d.Reason)
	// Output: 5: 2 busy, 0 waiting, at 50% utilization, 1 spare
}

func ExampleDelayDown() {
	scaler := scaling.DelayDown(scaling.Demand(), 10*time.Minute)
	noon := time.Date(2026, time.May, 4, 12, 0, 0, 0, time.UTC)
	var d scaling.Decision
	for _, s := range []scaling.Snapshot{
		{Time: noon, Busy: 5},
		{Time: noon.Add(time.Minute), Busy: 1},
		{Time: noon.Add(11 * time.Minute), Busy: 1},
	} {
		s.Previous = d // The Manager does this.
		d = scaler.Scale(s)
		fmt.Printf("%s %d: %s\n", s.Time.Format("15:04"), d.Want, d.Reason)
	}
	// Output:
	// 12:00 5: 5 busy, 0 waiting
	// 12:01 5: 1 busy, 0 waiting, 5 wanted within the last 10m0s
	// 12:11 1: 1 busy, 0 waiting
}

func ExampleSchedule() {
	london, err := time.LoadLocation("Europe/London")
	if err != nil {
		log.Fatal(err)
	}
	weekdays := []time.Weekday{time.Monday, time.Tuesday, time.Wednesday, time.Thursday, time.Friday}
	scaler := scaling.Schedule(scaling.Demand(), london,
		scaling.Window{Name: "Christmas", Dates: []string{"2026-12-25"}},
		scaling.Window{Name: "office hours", Days: weekdays, From: "09:00", To: "18:00", Min: 10},
		scaling.Window{Name: "the night", From: "22:00", To: "06:00", Max: new(2)},
	)
	for _, now := range []time.Time{
		time.Date(2026, time.December, 24, 10, 0, 0, 0, london),
		time.Date(2026, time.December, 24, 23, 0, 0, 0, london),
		time.Date(2026, time.December, 25, 10, 0, 0, 0, london),
	} {
		d := scaler.Scale(scaling.Snapshot{Time: now, Waiting: 3})
		fmt.Printf("%d: %s\n", d.Want, d.Reason)
	}
	// Output:
	// 10: 0 busy, 3 waiting, at least 10 during office hours
	// 2: 0 busy, 3 waiting, at most 2 during the night
	// 3: 0 busy, 3 waiting
}

// A policy of your own changes the decision of the one that it wraps.
func ExampleFunc() {
	inFours := scaling.Func(func(s scaling.Snapshot) scaling.Decision {
		d := scaling.Demand().Scale(s)
		d.Want = (d.Want + 3) / 4 * 4
		d.Reason += ", in whole nodes of 4"
		return d
	})
	d := inFours.Scale(scaling.Snapshot{Waiting: 5})
	fmt.Printf("%d: %s\n", d.Want, d.Reason)
	// Output: 8: 0 busy, 5 waiting, in whole nodes of 4
}
