package lockbroker

import (
	"context"
	"errors"
	"fmt"
	"sync"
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
	start time.Time
	wake  chan struct{}      // tells the writer, or the dialler, that there is work
	done  chan struct{}      // closed when the last stream has ended
	abort context.CancelFunc // cuts the stream

	mu        sync.Mutex
	calls     map[int64]*call
	lastID    int64
	outbox    []*pb.SessionCommand
	connected bool
	closed    bool
	timer     *time.Timer
	alarm     instant // when the timer fires: no later than any call is due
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
func (s *session) ask(ctx context.Context, c *call, command *pb.SessionCommand, waitMs int32) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	if _, err := measure(command); err != nil {
		return err
	}
	c.command, c.answered, c.waitEnds = command, make(chan struct{}, 1), never
	if waitMs >= 0 {
		c.waitEnds = s.now() + time.Duration(waitMs)*time.Millisecond
	}

	s.mu.Lock()
	if s.closed {
		s.mu.Unlock()
		return ErrClosed
	}
	s.lastID++
	c.id, command.Id = s.lastID, s.lastID
	s.calls[c.id] = c
	s.sendAsk(c, command)
	s.mu.Unlock()

	select {
	case <-c.answered:
		return c.err
	case <-ctx.Done():
		s.mu.Lock()
		defer s.mu.Unlock()
		s.abandon(c, ctx.Err())
		return ctx.Err()
	}
}

// end releases a hold, or fills a load, and awaits the answer if the hold is still valid.
func (s *session) end(c *call, keepMs int32, fill *pb.SessionCommand) error {
	now := s.now()
	s.mu.Lock()
	c.checkValidity(now)
	if c.state != held {
		defer s.mu.Unlock()
		if c.state == lost {
			c.keepMs = keepMs
			s.owe(c)
		}
		if c.ended == ErrUnlocked {
			return nil
		}
		return c.ended
	}
	giveUp := max(c.due, now+patience)
	c.stopHolding(ErrUnlocked)
	c.state, c.keepMs = ending, keepMs
	s.setDue(c, giveUp)
	if fill == nil {
		s.send(c.release(""))
	} else {
		s.send(fill)
	}
	s.mu.Unlock()
	<-c.answered
	return c.err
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
	s.mu.Lock()
	defer s.mu.Unlock()
	now, sent := s.now(), time.Duration(response.ClientTimeMs)*time.Millisecond
	for _, event := range response.Events {
		if c := s.calls[event.Id]; c != nil {
			c.checkValidity(now)
			s.onEvent(c, event, sent, now)
		}
	}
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
			c.answer(errNoAnswer)
		}
		next = min(next, c.due)
	}
	s.alarm = next
	s.timer.Reset(max(next-now, time.Millisecond))
}

// The methods below need s.mu.

func (s *session) onEvent(c *call, event *pb.SessionEvent, sent, now instant) {
	switch kind := event.Kind.(type) {
	case *pb.SessionEvent_Granted:
		if c.state == asking {
			c.state, c.grant = held, kind.Granted
			s.setDue(c, sent+time.Duration(c.grant.ValidMs)*time.Millisecond)
			c.answer(nil)
		}
	case *pb.SessionEvent_Renewed:
		if c.state == held {
			s.setDue(c, sent+time.Duration(kind.Renewed.ValidMs)*time.Millisecond)
		}
	case *pb.SessionEvent_Lost:
		if c.state == held {
			c.stopHolding(lostBecause(kind.Lost.Reason))
		} else if c.state == ending {
			c.state, c.due = owed, never
			c.answer(lostBecause(kind.Lost.Reason))
		}
	case *pb.SessionEvent_Released:
		if c.state == held { // someone else released its token
			c.stopHolding(errGone)
		}
		if kind.Released.WasHeld {
			s.finish(c, nil)
		} else {
			s.finish(c, errGone)
		}
	case *pb.SessionEvent_Failed:
		code := codes.Code(kind.Failed.Code)
		if code == codes.Unavailable && c.state == asking && now+restTime < c.waitEnds {
			c.state = resting
			s.setDue(c, now+restTime)
		} else {
			s.finish(c, refused(code, kind.Failed.Message))
		}
	case *pb.SessionEvent_Cached:
		c.cached = kind.Cached
		s.finish(c, nil)
	case *pb.SessionEvent_Filled, *pb.SessionEvent_Invalidated:
		s.finish(c, nil)
	}
}

// onStreamEnd loses every hold. Calls with time left, and releases, stay for the next stream.
func (s *session) onStreamEnd(why error) {
	s.connected, s.outbox = false, nil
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
			c.answer(why)
		}
	}
}

func (s *session) sendAsk(c *call, command *pb.SessionCommand) {
	c.state, c.due = asking, never
	// Only the broker knows how long a load waits by default.
	if load := command.GetGetOrLoad(); c.waitEnds != never && (load == nil || load.WaitMs != nil) {
		s.setDue(c, c.waitEnds+patience)
	}
	s.send(command)
}

// abandon gives up whatever a call has or may yet get.
func (s *session) abandon(c *call, why error) {
	switch c.state {
	case asking, resting:
		s.send(c.release("")) // also ends a grant that is on its way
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
	s.send(c.release(c.grant.Token))
}

func (s *session) finish(c *call, err error) {
	if c.state <= resting || c.state == ending {
		c.answer(err)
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
func (s *session) send(command *pb.SessionCommand) {
	if len(s.outbox) == 0 {
		s.signal()
	}
	if s.connected {
		s.outbox = append(s.outbox, command)
	}
}

func (s *session) signal() {
	select {
	case s.wake <- struct{}{}:
	default:
	}
}
