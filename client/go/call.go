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
	command     pb.SessionCommand // the first
	acquire     pb.AcquireRequest
	asAcquire   pb.SessionCommand_Acquire
	defaultWait bool
	waitEnds    instant
	due         instant // when the timer must act; while held, the end of validity
	keepMs      int32

	answered   chan struct{} // while asking or ending, gets one signal on leaving that state
	err        error
	next       *call   // in a relay
	wakeBy     instant // the same
	timesRelay bool    // the same
	token      string
	cached     *pb.Cached
	hold       *Hold // what the application keeps of a grant
}

var spareCalls = sync.Pool{New: func() any { return &call{answered: make(chan struct{}, 1)} }}

func newCall(hold *Hold) *call {
	c := spareCalls.Get().(*call)
	c.hold, hold.call = hold, c
	return c
}

// recycle is for a finished call that no Hold refers to.
func (c *call) recycle() {
	*c = call{answered: c.answered}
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
func (c *call) repeat(now instant) *pb.SessionCommand {
	if load, left := c.command.GetGetOrLoad(), millis(c.waitEnds-now); c.hasWait() && load != nil {
		load.WaitMs = &left
	} else if c.hasWait() {
		c.acquire.WaitMs = left
	}
	return &c.command
}

// hasWait is false without a limit, and for a load that takes the broker's default.
func (c *call) hasWait() bool { return c.waitEnds != never && !c.defaultWait }

// release ends the id on its own stream. With the token, it works on any stream.
func (c *call) release(token string) *pb.SessionCommand {
	c.command.Kind = plainRelease
	if token != "" || c.keepMs != 0 {
		c.command.Kind = &pb.SessionCommand_Release{Release: &pb.ReleaseRequest{Token: token, KeepMs: c.keepMs}}
	}
	return &c.command
}

var plainRelease = &pb.SessionCommand_Release{Release: &pb.ReleaseRequest{}}
