package direct

// Retained counts the jobs, seats and keys that d holds.
func Retained(d *Dispatcher) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	n := len(d.keys) + len(d.detached)
	for _, p := range d.pools {
		n += p.jobs + p.queue.len() + len(p.seats)
	}
	return n
}
