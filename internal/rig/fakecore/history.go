package fakecore

import (
	"slices"
	"time"

	"github.com/runnerkit/runnerkit/runner/runnertest/fault"
)

const historyLength = 64

// History holds the latest changes to one pool's list, so that they can be
// undone for a stale answer. Its user guards it.
type History[T any] struct {
	ring  []change[T]
	total int
}

type change[T any] struct {
	at      time.Time
	name    string
	before  T
	existed bool
}

// Note records that name's entry changes now, and what it was if it existed.
func (h *History[T]) Note(name string, before T, existed bool) {
	c := change[T]{at: time.Now(), name: name, before: before, existed: existed}
	if h.total < historyLength {
		h.ring = append(h.ring, c)
	} else {
		h.ring[h.total%historyLength] = c
	}
	h.total++
}

// Spoil returns list, which it may change, as stale and partial as f asks.
func (h *History[T]) Spoil(list []T, f fault.Fault, name func(T) string) []T {
	then := time.Now().Add(-f.Stale)
	for back := 1; back <= len(h.ring); back++ {
		c := &h.ring[(h.total-back)%historyLength]
		if !c.at.After(then) {
			break
		}
		list = slices.DeleteFunc(list, func(entry T) bool { return name(entry) == c.name })
		if c.existed {
			list = append(list, c.before)
		}
	}
	if f.Omit != nil {
		list = slices.DeleteFunc(list, func(entry T) bool { return f.Omit(name(entry)) })
	}
	return list
}
