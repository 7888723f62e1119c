package lockbroker

import "iter"

// A table finds the open calls by id. Ids are consecutive and most calls are brief, so those have
// a place in a ring, which is much cheaper than one in a map.
type table struct {
	ring   [1024]*call
	lapped map[int64]*call // calls whose place a later one has taken
	count  int
}

func (t *table) place(id int64) **call { return &t.ring[uint64(id)%uint64(len(t.ring))] }

func (t *table) add(c *call) {
	place := t.place(c.id)
	if earlier := *place; earlier != nil {
		t.lapped[earlier.id] = earlier
	}
	*place = c
	t.count++
}

func (t *table) find(id int64) *call {
	if c := *t.place(id); c != nil && c.id == id {
		return c
	}
	return t.lapped[id]
}

// remove is for a call that is in the table.
func (t *table) remove(c *call) {
	if place := t.place(c.id); *place == c {
		*place = nil
	} else {
		delete(t.lapped, c.id)
	}
	t.count--
}

// all goes in no order. Calls may be removed meanwhile.
func (t *table) all() iter.Seq[*call] {
	return func(yield func(*call) bool) {
		for _, c := range t.lapped {
			if !yield(c) {
				return
			}
		}
		for _, c := range &t.ring {
			if c != nil && !yield(c) {
				return
			}
		}
	}
}
