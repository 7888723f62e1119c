package lockbroker

import (
	"context"
	"errors"
	"time"
)

// An EventKind says what happened. Each Lock gives NotGranted, or else Granted and then one of Released and Lost.
type EventKind string

const (
	NotGranted EventKind = "not granted"
	Granted    EventKind = "granted"
	Released   EventKind = "released"
	Lost       EventKind = "lost"
)

// An Event is a step in the life of one call of Lock, for [Config.OnEvent].
type Event struct {
	Kind   EventKind
	Name   string // the first, if the hold has several
	Mode   Mode
	Fence  int64
	Waited time.Duration // from the call to the grant or the refusal
	Held   time.Duration // from the grant to the release or the loss
	Cause  error         // why it was not granted, or was lost
}

// A trace tells the hook of one call of Lock.
type trace struct {
	client *Client
	ctx    context.Context
	event  Event
	since  time.Time // the call, and later the grant
	// takeEnd is true once at most, and never after a loss, which reports itself.
	takeEnd func() bool
}

func (t *trace) answered(h *Hold, err error) {
	now := time.Now()
	t.event.Fence, t.event.Waited, t.since = h.fence, now.Sub(t.since), now
	if err != nil {
		t.tell(NotGranted, 0, err)
		return
	}
	t.tell(Granted, 0, nil)
	held := h.Context()
	t.takeEnd = context.AfterFunc(held, func() { t.tell(Lost, time.Since(t.since), context.Cause(held)) })
}

func (t *trace) around(unlock func() error) error {
	if !t.takeEnd() {
		return unlock()
	}
	held := time.Since(t.since)
	err := unlock()
	if errors.Is(err, ErrLost) {
		t.tell(Lost, held, err)
	} else {
		t.tell(Released, held, nil)
	}
	return err
}

func (t *trace) tell(kind EventKind, held time.Duration, cause error) {
	event := t.event
	event.Kind, event.Held, event.Cause = kind, held, cause
	defer func() {
		if failure := recover(); failure != nil {
			t.client.session.log("lockbroker: the hook panicked", event.Name, failure)
		}
	}()
	t.client.onEvent(t.ctx, event)
}
