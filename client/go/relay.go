package lockbroker

import "time"

// A relay wakes the callers that one response has answered. Each wakes the next, which keeps quick
// callers on one core, where they do not fight over the session. Once the relay falls behind,
// because callers have work to do, all the rest are woken at once.
type relay struct {
	first, last *call
	length      int32
}

const (
	relayLeeway = 100 * time.Microsecond
	relayStep   = 4 * time.Microsecond // allowed for each caller
	relayStride = 4                    // one caller in so many reads the clock
)

func (r *relay) add(c *call) {
	if r.first == nil {
		r.first = c
	} else {
		r.last.next = c
	}
	r.length++
	r.last, c.timesRelay = c, r.length%relayStride == 0
}

func (r *relay) start(now instant) {
	if r.first != nil {
		r.first.wakeBy = now + relayLeeway
		r.first.answered <- struct{}{}
	}
}

// passOn is for a caller that has been woken, and has a next.
func (c *call) passOn(now func() instant) {
	next := c.next
	c.next = nil
	if !c.timesRelay || now() <= c.wakeBy {
		next.wakeBy = c.wakeBy + relayStep
		next.answered <- struct{}{}
		return
	}
	for next != nil {
		woken := next
		next, woken.next = woken.next, nil
		woken.answered <- struct{}{}
	}
}
