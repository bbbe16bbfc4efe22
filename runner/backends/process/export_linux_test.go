package process

// Stocked returns how many copies of the install are ready.
func (b *Backend) Stocked() int {
	b.stock.mu.Lock()
	defer b.stock.mu.Unlock()
	return len(b.stock.copies)
}
