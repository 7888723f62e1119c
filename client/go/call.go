package lockbroker

import (
	"math"
	"sync"
	"time"

	pb "lockbroker/lockbrokerv1"
)

// An instant is a reading of the session's monotonic clock.
type instant = time.Duration

const never instant = math.MaxInt64

type state uint8

const (
	asking   state = iota // the first command is unanswered
	resting               // refused as unavailable; it is asked again while its wait lasts
	held                  // granted and valid
	lost                  // the application has yet to let go
	ending                // the application awaits the answer to its release or fill
	owed                  // a release is unanswered, and nobody awaits it
	finished              // no longer in session.calls
)

// A call is the life of one id on the stream. session.mu guards it.
type call struct {
	id          int64
	state       state
	command     command
	defaultWait bool
	waitEnds    instant
	due         instant // when the timer must act; while held, the end of validity
	keepMs      int32

	answered   chan struct{} // while asking or ending, gets one signal on leaving that state
	err        error
	next       *call   // in a relay
	wakeBy     instant // the same
	timesRelay bool    // the same
	token      []byte
	cached     *pb.Cached
	hold       *Hold // what the application keeps of a grant
}

var spareCalls = sync.Pool{New: func() any { return &call{answered: make(chan struct{}, 1)} }}

func newCall(hold *Hold) *call {
	c := spareCalls.Get().(*call)
	c.hold, hold.call = hold, c
	return c
}

// recycle is for a finished call that no Hold refers to. It keeps the buffers.
func (c *call) recycle() {
	*c = call{answered: c.answered, command: command{body: c.command.body[:0]}, token: c.token[:0]}
	spareCalls.Put(c)
}

func (c *call) stopHolding(why error) {
	c.state, c.due, c.hold.ended = lost, never, why
	if c.hold.context != nil {
		c.hold.context.cancel(why)
	}
}

// checkValidity does nothing for a nil call.
func (c *call) checkValidity(now instant) {
	if c != nil && c.state == held && now >= c.due {
		c.stopHolding(errExpired)
	}
}

// repeat is the first command, with what is left of its wait.
func (c *call) repeat(now instant) command {
	if !c.hasWait() {
		return c.command
	}
	return c.command.withWait(millis(c.waitEnds - now))
}

// hasWait is false without a limit, and for a load that takes the broker's default.
func (c *call) hasWait() bool { return c.waitEnds != never && !c.defaultWait }

// release ends the id on its own stream. With the token, it works on any stream.
func (c *call) release(token []byte) command { return releasing(token, c.keepMs) }
