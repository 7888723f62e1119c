package lockbroker

import "time"

// A waiter is the caller of a command.
type waiter struct {
	awaited  bool // it has yet to be answered; session.mu guards this
	answered chan struct{}
	err      error
	final    bool // the session has no more use for the command

	next       *waiter // in a relay
	wakeBy     time.Duration
	timesRelay bool
}

func newWaiter() waiter { return waiter{answered: make(chan struct{}, 1)} }

// await is false if it was cancelled first. The answer must then be awaited again.
func (w *waiter) await(cancelled <-chan struct{}, l *link) bool {
	if cancelled == nil {
		<-w.answered // much cheaper than a select
	} else {
		select {
		case <-w.answered:
		case <-cancelled:
			return false
		}
	}
	if w.next != nil {
		w.passOn(relayTime)
	}
	l.flush()
	return true
}

// A relay wakes the callers that one response has answered. Each wakes the next, which keeps quick
// callers on one core, where they do not fight over the session. Once the relay falls behind,
// because callers have work to do, all the rest are woken at once.
type relay struct {
	first, last *waiter
	length      int32
}

const (
	relayLeeway = 100 * time.Microsecond
	relayStep   = 4 * time.Microsecond // allowed for each caller
	relayStride = 4                    // one caller in so many reads the clock
)

var relayEpoch = time.Now()

func relayTime() time.Duration { return time.Since(relayEpoch) }

func (r *relay) add(w *waiter) {
	if r.first == nil {
		r.first = w
	} else {
		r.last.next = w
	}
	r.length++
	r.last, w.timesRelay = w, r.length%relayStride == 0
}

func (r *relay) start() {
	if r.first != nil {
		r.first.wakeBy = relayTime() + relayLeeway
		r.first.answered <- struct{}{}
	}
}

// passOn is for a caller that has been woken, and has a next.
func (w *waiter) passOn(now func() time.Duration) {
	next := w.next
	w.next = nil
	if !w.timesRelay || now() <= w.wakeBy {
		next.wakeBy = w.wakeBy + relayStep
		next.answered <- struct{}{}
		return
	}
	for next != nil {
		woken := next
		next, woken.next = woken.next, nil
		woken.answered <- struct{}{}
	}
}
