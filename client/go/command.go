package lockbroker

import (
	"sync"

	pb "lockbroker/lockbrokerv1"
)

type state uint8

const (
	asking state = iota
	held
	ending
	lost // this and the next are no longer in the session's table
	done
)

// A command is the life of one id. session.mu guards it. Times are milliseconds on the session's clock.
type command struct {
	waiter
	state    state
	message  pb.SessionCommand // to send again
	sent     bool
	giveUpAt int64
	hold     *Hold // what the application keeps of a grant

	cached  *pb.Cached // these three answer cache calls
	stored  bool
	dropped int64

	token           string
	deadline, grace int64
	reachesMaxHold  bool
	cause           string // of a loss that was reported while it was ending

	acquire   pb.AcquireRequest // these two spare a lock their allocations
	asAcquire pb.SessionCommand_Acquire
}

var spareCommands = sync.Pool{New: func() any { return &command{waiter: newWaiter()} }}

func newCommand(hold *Hold) *command {
	c := spareCommands.Get().(*command)
	c.hold, hold.command = hold, c
	return c
}

// recycle is for a command that is done, and that no Hold refers to.
func (c *command) recycle() {
	*c = command{waiter: waiter{answered: c.answered}}
	spareCommands.Put(c)
}

// A validity is a Grant or a Renewed.
type validity interface {
	GetValidMs() int32
	GetGraceMs() int32
	GetReachesMaxHold() bool
}

func (c *command) takeValidity(sent int64, v validity) (deadline int64) {
	c.deadline, c.grace, c.reachesMaxHold = sent+int64(v.GetValidMs()), int64(v.GetGraceMs()), v.GetReachesMaxHold()
	c.hold.validUntil.Store(c.deadline)
	return c.deadline
}

// lapse is the cause of a loss by the clock.
func (c *command) lapse() string {
	if c.reachesMaxHold {
		return "it reached MaxHold"
	}
	return "no renewal came in time"
}

// canBeGranted is for a command that is asking.
func (c *command) canBeGranted() bool {
	return c.message.GetAcquire() != nil || c.message.GetGetOrLoad() != nil
}

func (c *command) withdrawal() *pb.SessionCommand {
	return &pb.SessionCommand{Id: c.message.Id, Generation: c.message.Generation, Kind: plainRelease}
}

var plainRelease = &pb.SessionCommand_Release{Release: &pb.ReleaseRequest{}}

func release(token string, keepMs int32) *pb.SessionCommand_Release {
	if token == "" && keepMs == 0 {
		return plainRelease
	}
	return &pb.SessionCommand_Release{Release: &pb.ReleaseRequest{Token: token, KeepMs: keepMs}}
}
