package direct

import (
	"container/list"
	"iter"
)

// queue holds a pool's jobs that have no runner, oldest first. The zero value is empty.
type queue struct {
	order list.List
	byID  map[string]*list.Element
	// keyed counts the jobs that need a key, and bound and unbound the others.
	keyed, bound, unbound int
}

func (q *queue) len() int { return len(q.byID) }

// get returns the job with the given ID, or nil.
func (q *queue) get(id string) *job {
	if e := q.byID[id]; e != nil {
		return e.Value.(*job)
	}
	return nil
}

// add puts j in the place that its seq gives it. A new job is the last, and one
// that has lost its runner is among the first.
func (q *queue) add(j *job) {
	if q.byID == nil {
		q.byID = map[string]*list.Element{}
	}
	*q.counterOf(j)++
	if last := q.order.Back(); last == nil || last.Value.(*job).seq < j.seq {
		q.byID[j.info.ID] = q.order.PushBack(j)
		return
	}
	next := q.order.Front()
	for next.Value.(*job).seq < j.seq {
		next = next.Next()
	}
	q.byID[j.info.ID] = q.order.InsertBefore(j, next)
}

// remove does nothing if j is not in the queue.
func (q *queue) remove(j *job) {
	if e := q.byID[j.info.ID]; e != nil {
		q.order.Remove(e)
		delete(q.byID, j.info.ID)
		*q.counterOf(j)--
	}
}

func (q *queue) counterOf(j *job) *int {
	switch {
	case j.key != "":
		return &q.keyed
	case j.bound():
		return &q.bound
	default:
		return &q.unbound
	}
}

// all yields the jobs in order. The loop may remove the current one, but no other.
func (q *queue) all() iter.Seq[*job] {
	return func(yield func(*job) bool) {
		for e := q.order.Front(); e != nil; {
			j := e.Value.(*job)
			if e = e.Next(); !yield(j) {
				return
			}
		}
	}
}
