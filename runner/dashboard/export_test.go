package dashboard

// The page's data.
type (
	Snapshot    = snapshot
	JobPage     = jobPage
	UsageReport = usageReport
	MeanLoad    = meanLoad
	Comparison  = comparison
)

// Remembered returns how many series d holds, and their points in all.
func (d *Dashboard) Remembered() (series, points int) {
	d.samples.mu.Lock()
	defer d.samples.mu.Unlock()
	for _, s := range d.samples.pools {
		points += len(s)
	}
	return len(d.samples.pools), points
}

// JobsSearched is how many jobs one search reads.
const JobsSearched = jobsSearched
