package lockbroker

import (
	"context"
	"time"
)

// A Hold is a granted lock, which the broker renews until Unlock. Any goroutine may use it.
type Hold struct {
	session *session
	values  context.Context
	name    string
	fence   int64
	fences  map[string]int64 // of the other names

	// session.mu guards the rest.
	call    *call        // nil once it is unlocked
	context *holdContext // made on first use
	ended   error        // why it is no longer valid
}

// Lock queues for a lock until it is granted, ctx ends or the [Wait] runs out. It outlasts a
// broker that is absent or restarting. ctx bounds only the wait: the hold lasts until Unlock,
// which must be called even after a loss.
func (c *Client) Lock(ctx context.Context, name string, options ...Option) (*Hold, error) {
	h := &Hold{session: c.session, values: ctx, name: name}
	call := newCall(h)
	request := &call.acquire
	request.Name, request.WaitMs = name, -1
	for _, option := range options {
		option(request)
	}
	call.asAcquire.Acquire, call.command.Kind = request, &call.asAcquire
	err := sendable(&call.command, append([]string{name, request.Label, request.ReentryKey, request.RequestId}, request.ExtraNames...)...)
	if err == nil {
		err = c.session.ask(ctx, call, request.WaitMs)
	}
	if err != nil {
		return nil, err
	}
	return h, nil
}

// Fence is above that of every earlier holder. Send it with each write that the lock guards.
func (h *Hold) Fence() int64 { return h.fence }

// FenceOf is the fence of any of the hold's names, and 0 for other names.
func (h *Hold) FenceOf(name string) int64 {
	if name == h.name {
		return h.Fence()
	}
	return h.fences[name]
}

// Err is nil while the hold is valid, and then [ErrLost] or [ErrUnlocked]. It reads the clock,
// so it is right even in a process that has just been thawed.
func (h *Hold) Err() error {
	h.session.mu.Lock()
	defer h.session.mu.Unlock()
	h.call.checkValidity(h.session.now())
	return h.ended
}

// Context is cancelled when the hold ends, with Err as its [context.Cause].
// It has the values of the context given to Lock, and not its deadline or cancellation.
func (h *Hold) Context() context.Context {
	h.session.mu.Lock()
	defer h.session.mu.Unlock()
	if h.context == nil {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(h.values))
		h.context = &holdContext{ctx, cancel, h}
		if h.ended != nil {
			cancel(h.ended)
		}
	}
	h.call.checkValidity(h.session.now())
	return h.context
}

// Unlock releases the hold and waits for the broker to confirm it. Repeating it is harmless.
//
// It returns [ErrLost], at once, if the hold had been lost. It returns [ErrUnavailable] if the
// hold was valid to its end but the release is unconfirmed; the client then keeps trying.
func (h *Hold) Unlock() error { return h.UnlockAndKeep(0) }

// UnlockAndKeep is Unlock, but keeps others out for a while, so that a job is not run twice.
func (h *Hold) UnlockAndKeep(keep time.Duration) error {
	return h.session.end(h, millis(keep), nil)
}

// holdContext makes Err read the clock, instead of trusting the timer to have run.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
}

func (c *holdContext) Err() error {
	if c.hold.Err() == nil {
		return nil
	}
	return context.Canceled
}
