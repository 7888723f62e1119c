package lockbroker

import (
	"context"
	"math"
	"time"
	"unicode/utf8"

	"google.golang.org/protobuf/proto"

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
	id       int64
	state    state
	command  *pb.SessionCommand
	waitEnds instant
	due      instant // when the timer must act; while held, the end of validity
	keepMs   int32

	answered chan struct{} // gets one signal on leaving asking, and one on leaving ending
	err      error
	grant    *pb.Grant
	cached   *pb.Cached

	ended  error // why the hold is no longer valid
	cancel context.CancelCauseFunc
}

func (c *call) answer(err error) {
	c.err = err
	c.answered <- struct{}{}
}

func (c *call) stopHolding(why error) {
	c.state, c.due, c.ended = lost, never, why
	if c.cancel != nil {
		c.cancel(why)
	}
}

func (c *call) checkValidity(now instant) {
	if c.state == held && now >= c.due {
		c.stopHolding(errExpired)
	}
}

// repeat is the first command, with what is left of its wait.
func (c *call) repeat(now instant) *pb.SessionCommand {
	if c.waitEnds == never {
		return c.command
	}
	command, left := proto.CloneOf(c.command), millis(c.waitEnds-now)
	if acquire := command.GetAcquire(); acquire != nil {
		acquire.WaitMs = left
	} else if load := command.GetGetOrLoad(); load != nil && load.WaitMs != nil {
		load.WaitMs = &left
	}
	return command
}

// release ends the id on its own stream. With the token, it works on any stream.
func (c *call) release(token string) *pb.SessionCommand {
	parts := &struct {
		command pb.SessionCommand
		kind    pb.SessionCommand_Release
		request pb.ReleaseRequest
	}{}
	parts.request.Token, parts.request.KeepMs = token, c.keepMs
	parts.kind.Release = &parts.request
	parts.command.Id, parts.command.Kind = c.id, &parts.kind
	return &parts.command
}

// measure bounds a command's encoded size. It refuses what would break the stream for all callers.
func measure(command *pb.SessionCommand) (int, error) {
	size, valid := 96+len(command.GetFill().GetValue()), true
	add := func(texts ...string) {
		for _, text := range texts {
			size += 5 + len(text)
			valid = valid && utf8.ValidString(text)
		}
	}
	switch kind := command.Kind.(type) {
	case *pb.SessionCommand_Acquire:
		add(kind.Acquire.Name, kind.Acquire.Label, kind.Acquire.ReentryKey)
		add(kind.Acquire.ExtraNames...)
	case *pb.SessionCommand_Release:
		size += len(kind.Release.Token)
	case *pb.SessionCommand_GetOrLoad:
		add(kind.GetOrLoad.Key)
	case *pb.SessionCommand_Invalidate:
		add(kind.Invalidate.Key)
	}
	if !valid {
		return 0, errNotUTF8
	}
	if size > maxRequestBytes {
		return 0, errTooLarge
	}
	return size, nil
}
