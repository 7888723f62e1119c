package lockbroker

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc/codes"

	pb "lockbroker/lockbrokerv1"
)

const (
	firstHeartbeatMs = 1000   // until a broker names its own
	patienceMs       = 5000   // for the answer to a release, and for a renewal after a stall
	releaseRetryMs   = 60_000 // how long a release is tried while no broker answers
)

// A session is the table of commands, with the rules of docs/sessions.md. Its link does the I/O.
type session struct {
	*clock
	link   *link
	logger *slog.Logger

	mu       sync.Mutex
	commands map[int64]*command
	lastID   int64
	closed   bool
	cached   *pb.Cached // the last that was not a repeat
	answered relay      // unlock wakes these,
	warnings []func()   // and logs these

	timer                                    *time.Timer
	alarm, heartbeat, nextBeat, excusedUntil int64
}

func newSession(logger *slog.Logger) *session {
	s := &session{clock: newClock(), logger: logger, commands: map[int64]*command{}, heartbeat: firstHeartbeatMs}
	s.link = newLink(s)
	s.timer, s.alarm = time.AfterFunc(math.MaxInt64, s.onTimer), math.MaxInt64
	return s
}

// unlock leaves the callers and the logger to run without the mutex.
func (s *session) unlock() {
	answered, warnings := s.answered, s.warnings
	s.answered, s.warnings = relay{}, nil
	s.link.waking.Add(answered.length)
	s.mu.Unlock()
	for _, warn := range warnings {
		warn()
	}
	answered.start()
}

// ask sends a command and awaits its answer. A negative wait has no limit.
func (s *session) ask(ctx context.Context, c *command, waitMs int32) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.awaited, c.giveUpAt = true, math.MaxInt64
	if waitMs >= 0 {
		c.message.AskedAtMs = s.now()
		c.giveUpAt = c.message.AskedAtMs + int64(waitMs)
	}
	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	s.lastID++
	c.message.Id, s.commands[s.lastID] = s.lastID, c
	c.sent = s.link.send(&c.message)
	s.mu.Unlock()

	if c.await(ctx.Done(), s.link) {
		return c.err
	}
	s.mu.Lock()
	s.letGo(c, s.now(), 0, nil) // which answers it, if nothing has yet
	s.unlock()
	c.await(nil, s.link)
	return ctx.Err()
}

// end releases a hold, or fills a load. It awaits the answer unless the hold has been lost.
func (s *session) end(h *Hold, keepMs int32, fill *pb.SessionCommand_Fill) (stale *pb.Cached, err error) {
	now := s.now()
	s.mu.Lock()
	s.loseIfPastHope(h.command, now)
	c, err := h.command, h.ended
	h.command = nil
	if err == nil {
		h.stop(ErrUnlocked)
		c.awaited = true
	}
	if c != nil {
		s.letGo(c, now, keepMs, fill)
	}
	s.unlock()
	if err == ErrUnlocked {
		return nil, nil
	} else if err == nil {
		c.await(nil, s.link)
		err = c.err
		if c.final {
			stale = c.cached
			c.recycle()
		}
	}
	return stale, err
}

func (s *session) close() {
	s.mu.Lock()
	s.closed = true
	for _, c := range s.commands {
		if c.state == asking {
			s.withdraw(c, ErrClosed)
		} else if c.state == held {
			s.lose(c, ErrClosed)
		}
	}
	s.link.closeIfIdle()
	s.unlock()
	<-s.link.done
	s.timer.Stop()
}

func (s *session) onTimer() {
	s.mu.Lock()
	defer s.unlock()
	now := s.now()
	if now-s.alarm > s.heartbeat {
		s.excusedUntil = now + patienceMs
	}
	if now >= s.nextBeat {
		s.nextBeat = now + s.heartbeat
		s.link.beat()
	}
	next := s.nextBeat
	for _, c := range s.commands {
		switch due := s.due(c); {
		case now < due:
			next = min(next, due)
		case c.state == held:
			s.abandon(c)
		case c.state == asking:
			s.withdraw(c, errNoAnswer)
		default:
			s.unconfirmed(c, errNoAnswer)
			if s.closed {
				s.finish(c, nil)
			}
		}
	}
	s.alarm = math.MaxInt64
	if len(s.commands) > 0 || s.link.cancel != nil {
		s.setAlarm(next)
	}
}

// The methods below need s.mu.

// due is when the timer must lose a hold, or end a wait that the broker has not.
func (s *session) due(c *command) int64 {
	if c.state == held {
		return min(c.deadline+c.grace, max(c.deadline, s.excusedUntil))
	} else if c.state == asking && s.link.silent {
		return c.giveUpAt
	} else if c.state == ending && (c.awaited || s.closed) {
		return c.message.AskedAtMs + patienceMs
	}
	return math.MaxInt64
}

func (s *session) setAlarm(at int64) {
	if at < s.alarm {
		s.alarm = at
		s.timer.Reset(time.Duration(at-s.now()) * time.Millisecond)
	}
}

func (s *session) restartHeartbeat() {
	s.nextBeat = s.now() + s.heartbeat
	s.setAlarm(s.nextBeat)
}

func (s *session) onWelcome(welcome *pb.Welcome) {
	s.heartbeat = int64(welcome.HeartbeatMs)
	s.restartHeartbeat()
	for _, id := range slices.Sorted(maps.Keys(s.commands)) {
		s.sendAgain(s.commands[id])
	}
}

// onNoWelcome is for a stream that broke before its welcome.
func (s *session) onNoWelcome(why error) {
	now := s.now()
	for _, c := range s.commands {
		switch {
		case now < c.giveUpAt && !isLasting(why):
		case c.state == asking:
			s.withdraw(c, why)
		case c.state == ending:
			s.unconfirmed(c, why)
			s.finish(c, nil)
		}
	}
}

// onEvent is for an event that was sent when the clock read at least sent.
func (s *session) onEvent(event *pb.SessionEvent, sent, now int64) {
	if cached := event.GetCached(); cached != nil && !cached.Repeat {
		s.cached = cached
	}
	c := s.commands[event.Id]
	if c == nil {
		return
	}
	grant, renewed, failed := event.GetGranted(), event.GetRenewed(), event.GetFailed()
	switch {
	case c.state == asking && grant != nil && sent+int64(grant.ValidMs) <= now:
		s.sendAgain(c)
	case c.state == asking && grant != nil:
		c.state, c.token, c.hold.fence, c.hold.fences = held, grant.Token, grant.Fence, grant.ExtraFences
		s.setAlarm(c.takeValidity(sent, grant))
		s.answer(c, nil)
	case c.state == held && renewed != nil && sent+int64(renewed.ValidMs) >= c.deadline:
		s.setAlarm(c.takeValidity(sent, renewed))
	case c.state == held && (event.GetLost() != nil || failed != nil):
		s.lose(c, errors.New(event.GetLost().GetMessage()+failed.GetMessage()))
	case c.state == ending && event.GetReleased() != nil:
		if !event.GetReleased().WasHeld {
			s.report(c, errors.New(cmp.Or(c.cause, "it had ended before its release")))
		}
		s.finish(c, nil)
	case c.state == ending && event.GetLost() != nil:
		c.cause = event.GetLost().Message
	case failed != nil:
		err := refused(codes.Code(failed.Code), failed.Message)
		if c.state == ending && errors.Is(err, ErrUnavailable) {
			s.unconfirmed(c, err)
		}
		s.finish(c, err)
	case c.state != held && event.GetCached() != nil:
		c.cached = s.cached
		s.finish(c, nil)
	case c.state != held && (event.GetFilled() != nil || event.GetInvalidated() != nil || event.GetGot() != nil || event.GetCleared() != nil):
		c.cached = cmp.Or(event.GetGot().GetCached(), event.GetFilled().GetStale())
		c.stored, c.dropped = event.GetFilled().GetStored(), event.GetCleared().GetCount()
		s.finish(c, nil)
	}
}

func (s *session) sendAgain(c *command) {
	c.message.Generation++
	if c.token != "" {
		c.message.Resume = &pb.Resume{Token: c.token, DeadlineMs: c.deadline}
	}
	c.sent = s.link.send(&c.message)
	c.message.Resume = nil
	if c.state == ending && c.token == "" { // withdrawn
		s.link.send(c.withdrawal())
	}
}

// withdraw ends a wait. The command stays until the broker answers, as a grant may be on its way.
func (s *session) withdraw(c *command, why error) {
	c.state, c.giveUpAt = ending, s.now()+releaseRetryMs
	s.answer(c, why)
	s.link.send(c.withdrawal())
	if !c.sent || s.closed || !c.canBeGranted() {
		s.finish(c, nil)
	}
}

// letGo ends a command in any state. Only one that is held sends fill.
func (s *session) letGo(c *command, now int64, keepMs int32, fill *pb.SessionCommand_Fill) {
	switch {
	case c.state == asking:
		s.withdraw(c, context.Canceled)
		return
	case c.state == held && fill != nil:
		c.message.Kind = fill
	case c.state == held:
		c.message.Kind = release("", keepMs)
	case c.state == lost && !s.closed:
		c.message.Kind, s.commands[c.message.Id] = release(c.token, keepMs), c
	default:
		return
	}
	c.state, c.message.AskedAtMs, c.giveUpAt = ending, now, now+releaseRetryMs
	s.link.send(&c.message)
}

// loseIfPastHope does not wait for the timer, which is late after a stall. The command may be nil.
func (s *session) loseIfPastHope(c *command, now int64) {
	if c != nil && c.state == held && now >= c.deadline+c.grace {
		s.abandon(c)
	}
}

func (s *session) abandon(c *command) {
	s.link.send(&pb.SessionCommand{Id: c.message.Id, Kind: &pb.SessionCommand_Abandon{Abandon: &pb.Abandon{}}})
	s.lose(c, errors.New(c.lapse()))
}

func (s *session) lose(c *command, cause error) {
	c.hold.stop(s.report(c, cause))
	c.state = lost
	delete(s.commands, c.message.Id)
}

// report logs a loss, and answers a release with it, unless that release has had its answer.
func (s *session) report(c *command, cause error) error {
	if c.state == held || c.awaited {
		s.warn("lockbroker: hold lost", c, cause)
	}
	err := lostBecause(cause)
	s.answer(c, err)
	return err
}

// unconfirmed answers a release that the broker did not. It is an error only if the work was not protected.
func (s *session) unconfirmed(c *command, why error) {
	if c.cause != "" || c.message.AskedAtMs >= c.deadline {
		s.report(c, errors.New(cmp.Or(c.cause, c.lapse())))
	} else if c.awaited {
		what := "lockbroker: release not confirmed"
		if c.message.GetFill() != nil {
			what = "lockbroker: storing not confirmed"
		}
		s.warn(what, c, why)
		s.answer(c, nil)
	}
}

func (s *session) finish(c *command, err error) {
	c.state = done
	delete(s.commands, c.message.Id)
	s.answer(c, err)
	s.link.closeIfIdle()
}

func (s *session) answer(c *command, err error) {
	if c.awaited {
		c.awaited, c.err, c.final = false, err, c.state == done
		s.answered.add(&c.waiter)
	}
}

func (s *session) warn(what string, c *command, cause error) {
	name := c.hold.name
	s.warnings = append(s.warnings, func() { s.log(what, name, cause) })
}

// log must run without s.mu.
func (s *session) log(what, name string, cause any) {
	cmp.Or(s.logger, slog.Default()).Warn(what, "name", name, "cause", cause)
}
