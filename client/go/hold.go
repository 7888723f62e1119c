package lockbroker

import (
	"cmp"
	"context"
	"sync/atomic"
	"time"
)

// A Hold is a granted lock, which is renewed until Unlock, through restarts of the broker.
// Any goroutine may use it.
type Hold struct {
	session    *session
	values     context.Context
	name       string
	fence      int64
	fences     map[string]int64 // of the other names
	trace      *trace           // nil unless the client has a hook
	validUntil atomic.Int64     // on the session's clock; 0 once it has ended

	// session.mu guards the rest.
	command *command     // nil once it is unlocked
	context *holdContext // made on first use
	ended   error
}

// Lock queues for a lock until it is granted, ctx ends or the [Wait] runs out. It outlasts a
// broker that is absent or restarting. ctx bounds only the wait: the hold lasts until Unlock,
// which must be called even after a loss.
func (c *Client) Lock(ctx context.Context, name string, options ...Option) (*Hold, error) {
	h := &Hold{session: c.session, values: ctx, name: name}
	command := newCommand(h)
	request := &command.acquire
	request.Name, request.WaitMs, request.Sticky = name, -1, c.sticky
	for _, option := range options {
		option(request)
	}
	if c.onEvent != nil {
		h.trace = &trace{client: c, ctx: ctx, event: Event{Name: name, Mode: modeOf(request.Mode)}, since: time.Now()}
	}
	command.asAcquire.Acquire, command.message.Kind = request, &command.asAcquire
	err := sendable(&command.message, append([]string{name, request.Label, request.ReentryKey, request.RequestId, request.Task}, request.ExtraNames...)...)
	if err == nil {
		err = c.session.ask(ctx, command, request.WaitMs)
	}
	if h.trace != nil {
		h.trace.answered(h, err)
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

// Err is nil while the hold is valid, and otherwise [ErrLost] or [ErrUnlocked]. It reads the clock,
// so it is right even in a process that has just been thawed.
//
// After such a stall, a hold with a [Lease] longer than the broker's reads as ErrLost until the broker
// confirms that it was never interrupted. Only then does Err become nil again.
func (h *Hold) Err() error {
	s := h.session
	if s.now() < h.validUntil.Load() {
		return nil
	}
	s.mu.Lock()
	defer s.unlock()
	now := s.now()
	s.loseIfPastHope(h.command, now)
	if now < h.validUntil.Load() {
		return nil // a renewal has just come
	}
	return cmp.Or(h.ended, errInDoubt)
}

// Context is cancelled when the hold ends, with Err as its [context.Cause].
// It has the values of the context given to Lock, and not its deadline or cancellation.
func (h *Hold) Context() context.Context {
	s := h.session
	s.mu.Lock()
	defer s.unlock()
	s.loseIfPastHope(h.command, s.now())
	if h.context == nil {
		ctx, cancel := context.WithCancelCause(context.WithoutCancel(h.values))
		h.context = &holdContext{ctx, cancel, h}
		if h.ended != nil {
			cancel(h.ended)
		}
	}
	return h.context
}

// Unlock releases the hold, and waits up to five seconds for the broker to confirm that.
// Repeating it is harmless.
//
// It returns [ErrLost] if the hold had been lost. An unconfirmed release of a valid hold is no
// error, since the work was protected: the client logs it, and keeps trying.
func (h *Hold) Unlock() error { return h.UnlockAndKeep(0) }

// UnlockAndKeep is Unlock, but keeps others out for a while, so that a job is not run twice.
// If the broker refuses to keep the lock for so long, that is the error, and the lock is free.
func (h *Hold) UnlockAndKeep(keep time.Duration) error {
	if h.trace != nil {
		return h.trace.around(func() error { return h.unlock(keep) })
	}
	return h.unlock(keep)
}

func (h *Hold) unlock(keep time.Duration) error {
	_, err := h.session.end(h, millis(keep), nil)
	return err
}

// stop needs session.mu.
func (h *Hold) stop(why error) {
	h.validUntil.Store(0)
	h.ended = why
	if h.context != nil {
		h.context.cancel(why)
	}
}

// holdContext makes Err read the clock, instead of trusting the timer to have run.
type holdContext struct {
	context.Context
	cancel context.CancelCauseFunc
	hold   *Hold
}

// Err waits while the hold is in doubt: nil would be unsafe, and a context cannot take an error back.
func (c *holdContext) Err() error {
	for c.hold.Err() == errInDoubt {
		time.Sleep(time.Millisecond)
	}
	return c.Context.Err()
}
