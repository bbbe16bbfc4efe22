package dashboard

// Snapshot is the page's data.
type Snapshot = snapshot

// Remembered returns how many series d holds, and their points in all.
func (d *Dashboard) Remembered() (series, points int) {
	d.history.mu.Lock()
	defer d.history.mu.Unlock()
	for _, s := range d.history.pools {
		points += len(s)
	}
	return len(d.history.pools), points
}
