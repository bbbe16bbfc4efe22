package metrics

// Remembered returns how many pools and runners c holds state for. c must be at rest.
func (c *Collector) Remembered() (pools, runners int) {
	return len(c.tally.causes), len(c.tally.runners)
}
