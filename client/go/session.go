package lockbroker

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	pb "lockbroker/lockbrokerv1"
)

const (
	patience  = 4 * time.Second // how long an answer may be overdue
	restTime  = 250 * time.Millisecond
	heartbeat = time.Second
)

// A session tracks calls from their first command to their last event. stream.go moves both.
type session struct {
	start  time.Time
	wake   chan struct{}      // tells the writer, or the dialler, that there is work
	done   chan struct{}      // closed when the last stream has ended
	abort  context.CancelFunc // cuts the stream
	waking atomic.Int32       // callers that have been answered, and have not yet run

	mu        sync.Mutex
	calls     map[int64]*call
	lastID    int64
	outbox    [][]byte          // requests; the last is still filling, and those beyond it are empty buffers
	part      pb.SessionRequest // of one command, on its way to the outbox
	queued    int               // commands in the outbox
	connected bool
	closed    bool
	cached    *pb.Cached // the last that was not a repeat
	timer     *time.Timer
	alarm     instant // when the timer fires: no later than any call is due

	// Callers are woken once a whole response is read, or they would spin on the mutex.
	reading bool
	relay   relay
}

func startSession(broker pb.BrokerClient) *session {
	ctx, abort := context.WithCancel(context.Background())
	s := &session{
		start: time.Now().Add(-time.Millisecond), // the broker takes a clock of 0 for none
		wake:  make(chan struct{}, 1),
		done:  make(chan struct{}),
		abort: abort,
		calls: map[int64]*call{},
		alarm: never,
	}
	s.timer = time.AfterFunc(never, s.onAlarm)
	go s.run(ctx, broker)
	return s
}

func (s *session) now() instant { return time.Since(s.start) }

// ask sends a call's first command and awaits the answer. A negative wait has no limit.
func (s *session) ask(ctx context.Context, c *call, waitMs int32) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c.waitEnds = never
	if waitMs >= 0 {
		c.waitEnds = s.now() + time.Duration(waitMs)*time.Millisecond
	}

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	s.lastID++
	c.id = s.lastID
	s.calls[c.id] = c
	s.sendAsk(c, &c.command)
	s.mu.Unlock()

	if cancelled := ctx.Done(); cancelled != nil {
		select {
		case <-c.answered:
			return s.resumed(c)
		case <-cancelled:
			s.mu.Lock()
			s.abandon(c, ctx.Err()) // which answers it, if nothing has yet
			s.mu.Unlock()
			_ = s.await(c)
			return ctx.Err()
		}
	}
	return s.await(c)
}

func (s *session) await(c *call) error {
	<-c.answered
	return s.resumed(c)
}

// resumed follows each answer. The last caller to run has the writer send for them all.
func (s *session) resumed(c *call) error {
	if c.next != nil {
		c.passOn(s.now)
	}
	if s.waking.Add(-1) == 0 {
		s.mu.Lock()
		if s.queued > 0 {
			s.signal()
		}
		s.mu.Unlock()
	}
	return c.err
}

// end releases a hold, or fills a load, and awaits the answer if the hold is still valid.
func (s *session) end(h *Hold, keepMs int32, fill *pb.SessionCommand) error {
	now := s.now()
	s.mu.Lock()
	c := h.call
	c.checkValidity(now)
	h.call = nil
	if c == nil || c.state != held {
		defer s.mu.Unlock()
		if c != nil && c.state == lost {
			c.keepMs = keepMs
			s.owe(c)
		}
		if h.ended == ErrUnlocked {
			return nil
		}
		return h.ended
	}
	giveUp := max(c.due, now+patience)
	c.stopHolding(ErrUnlocked)
	c.state, c.keepMs = ending, keepMs
	s.setDue(c, giveUp)
	if fill != nil {
		s.send(c, fill)
	} else {
		s.send(c, c.release(""))
	}
	s.mu.Unlock()
	err := s.await(c)
	if err == nil {
		c.recycle()
	}
	return err
}

func (s *session) close() {
	s.mu.Lock()
	s.closed = true
	s.timer.Stop()
	for _, c := range s.calls {
		s.abandon(c, ErrClosed)
	}
	s.signal()
	s.mu.Unlock()
	defer time.AfterFunc(patience, s.abort).Stop()
	<-s.done
}

func (s *session) onResponse(response *pb.SessionResponse) {
	sent := time.Duration(response.ClientTimeMs) * time.Millisecond
	s.mu.Lock()
	s.reading = true
	now := s.now()
	for _, event := range response.Events {
		if cached := event.GetCached(); cached != nil && !cached.Repeat {
			s.cached = cached
		}
		if c := s.calls[event.Id]; c != nil {
			c.checkValidity(now)
			s.onEvent(c, event, sent, now)
		}
	}
	answered := s.relay
	s.waking.Add(answered.length)
	s.reading, s.relay = false, relay{}
	s.mu.Unlock()
	answered.start(s.now())
}

func (s *session) onAlarm() {
	s.mu.Lock()
	defer s.mu.Unlock()
	now, next := s.now(), never
	s.alarm = 0 // keeps setDue from moving the timer during the walk
	for _, c := range s.calls {
		switch {
		case now < c.due:
		case c.state == held:
			c.stopHolding(errExpired)
		case c.state == resting:
			s.sendAsk(c, c.repeat(now))
		case c.state == asking:
			s.abandon(c, errNoAnswer)
		case c.state == ending:
			c.state, c.due = owed, never
			s.answer(c, errNoAnswer)
		}
		next = min(next, c.due)
	}
	s.alarm = next
	s.timer.Reset(max(next-now, time.Millisecond))
}

// The methods below need s.mu.

func (s *session) onEvent(c *call, event *pb.SessionEvent, sent, now instant) {
	switch event := event.Kind.(type) {
	case *pb.SessionEvent_Granted:
		if c.state == asking {
			c.state, c.token = held, event.Granted.Token
			c.hold.fence, c.hold.fences = event.Granted.Fence, event.Granted.ExtraFences
			s.setDue(c, sent+time.Duration(event.Granted.ValidMs)*time.Millisecond)
			s.answer(c, nil)
		}
	case *pb.SessionEvent_Renewed:
		if c.state == held {
			s.setDue(c, sent+time.Duration(event.Renewed.ValidMs)*time.Millisecond)
		}
	case *pb.SessionEvent_Lost:
		why := lostBecause(event.Lost.Reason)
		if c.state == held {
			c.stopHolding(why)
		} else if c.state == ending {
			c.state, c.due = owed, never
			s.answer(c, why)
		}
	case *pb.SessionEvent_Released:
		if c.state == held { // someone else released its token
			c.stopHolding(errGone)
		}
		if event.Released.WasHeld {
			s.finish(c, nil)
		} else {
			s.finish(c, errGone)
		}
	case *pb.SessionEvent_Failed:
		failed := event.Failed
		code := codes.Code(failed.Code)
		if code == codes.Unavailable && c.state == asking && now+restTime < c.waitEnds {
			c.state = resting
			s.setDue(c, now+restTime)
		} else {
			s.finish(c, refused(code, failed.Message))
		}
	case *pb.SessionEvent_Cached:
		c.cached = s.cached
		s.finish(c, nil)
	case *pb.SessionEvent_Filled, *pb.SessionEvent_Invalidated:
		s.finish(c, nil)
	}
}

// onStreamEnd loses every hold. Calls with time left, and releases, stay for the next stream.
func (s *session) onStreamEnd(why error) {
	s.connected, s.outbox, s.queued = false, nil, 0
	now, passing := s.now(), errors.Is(why, ErrUnavailable)
	for _, c := range s.calls {
		switch {
		case c.state == held:
			c.stopHolding(fmt.Errorf("%w: the stream broke: %v", ErrLost, why))
		case c.state == lost:
		case !passing, c.state <= resting && now >= c.waitEnds:
			s.finish(c, why)
		case c.state == ending:
			c.state, c.due = owed, never
			s.answer(c, why)
		}
	}
}

func (s *session) sendAsk(c *call, first *pb.SessionCommand) {
	c.state, c.due = asking, never
	if c.hasWait() || first.GetInvalidate() != nil {
		s.setDue(c, c.waitEnds+patience)
	}
	s.send(c, first)
}

func (s *session) answer(c *call, err error) {
	c.err = err
	if s.reading {
		s.relay.add(c)
	} else {
		s.waking.Add(1)
		c.answered <- struct{}{}
	}
}

// abandon gives up whatever a call has or may yet get.
func (s *session) abandon(c *call, why error) {
	switch c.state {
	case asking, resting:
		s.send(c, c.release("")) // also ends a grant that is on its way
		s.finish(c, why)
	case held:
		c.stopHolding(fmt.Errorf("%w: %w", ErrLost, why))
		s.owe(c)
	case lost:
		s.owe(c)
	}
}

func (s *session) owe(c *call) {
	c.state = owed
	s.send(c, c.release(c.token))
}

func (s *session) finish(c *call, err error) {
	if c.state <= resting || c.state == ending {
		s.answer(c, err)
	}
	c.state, c.due = finished, never
	delete(s.calls, c.id)
}

func (s *session) setDue(c *call, due instant) {
	c.due = due
	if due < s.alarm {
		s.alarm = due
		s.timer.Reset(due - s.now())
	}
}

// send drops the command if there is no stream: a new one starts from the calls' states.
func (s *session) send(c *call, next *pb.SessionCommand) {
	if !s.connected {
		s.signal()
		return
	}
	s.queued++
	next.Id = c.id
	end := len(s.outbox) - 1
	if end < 0 || s.queued%maxBatch == 0 || len(s.outbox[end])+next.SizeVT() > maxCommandBytes {
		end++
		s.outbox = slices.Grow(s.outbox, 1)[:end+1]
	}
	s.part.Commands = append(s.part.Commands[:0], next)
	s.outbox[end] = merge(s.outbox[end], &s.part)
	if s.waking.Load() == 0 || s.queued == eagerBatch {
		s.signal()
	}
}

func (s *session) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
