package lockbroker

// The session's rules where a real broker cannot bring them about at will. No stream is opened.

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/proto"

	pb "lockbroker/lockbrokerv1"
)

// suspend makes it seem that the wall clock and the uptime have gone on for d without the process.
func (c *clock) suspend(d time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.uptime
	c.uptime = func() time.Duration { return before() + d }
	c.wallLead.Add(-int64(d))
}

type rig struct {
	*session
	log strings.Builder
}

func newRig(t *testing.T, welcome *pb.Welcome) *rig {
	r := &rig{}
	r.session = newSession(slog.New(slog.NewTextHandler(&r.log, nil)))
	r.clock.uptime = func() time.Duration { return time.Since(r.start) }
	t.Cleanup(func() { r.timer.Stop() })
	welcome.HeartbeatMs = 600_000 // so only the test runs the timer
	r.tell(&pb.SessionEvent{Kind: &pb.SessionEvent_Welcome{Welcome: welcome}})
	return r
}

func (r *rig) tell(event *pb.SessionEvent) {
	r.link.receive(&pb.SessionResponse{Events: []*pb.SessionEvent{event}, ClientTimeMs: r.now()})
}

func (r *rig) hold(t *testing.T, grant *pb.Grant) *Hold {
	go func() {
		<-r.link.wake
		r.tell(&pb.SessionEvent{Id: 1, Kind: &pb.SessionEvent_Granted{Granted: grant}})
	}()
	hold, err := (&Client{session: r.session}).Lock(context.Background(), "job")
	if err != nil {
		t.Fatal(err)
	}
	return hold
}

const hourMs = 3_600_000

func TestValidityCountsASuspensionButNotASettingOfTheWallClock(t *testing.T) {
	r := newRig(t, &pb.Welcome{})
	hold := r.hold(t, &pb.Grant{Token: "t", ValidMs: hourMs})
	r.wallLead.Add(-int64(2 * time.Hour))
	if err := hold.Err(); err != nil {
		t.Fatal(err)
	}
	r.suspend(2 * time.Hour)
	if hold.Context().Err() == nil || !errors.Is(hold.Err(), ErrLost) {
		t.Fatal("the hold outlasted the suspension")
	}
	if log := r.log.String(); strings.Count(log, `name=job cause="no renewal came in time"`) != 1 {
		t.Errorf("logged %q", log)
	}
}

func TestContextOfAHoldInDoubtAwaitsTheVerdict(t *testing.T) {
	for want, verdict := range map[error]*pb.SessionEvent{
		nil:              {Id: 1, Kind: &pb.SessionEvent_Renewed{Renewed: &pb.Renewed{ValidMs: hourMs}}},
		context.Canceled: {Id: 1, Kind: &pb.SessionEvent_Lost{Lost: &pb.Lost{Message: "it is gone"}}},
	} {
		r := newRig(t, &pb.Welcome{})
		hold := r.hold(t, &pb.Grant{Token: "t", ValidMs: hourMs, GraceMs: 9 * hourMs})
		r.suspend(2 * time.Hour)
		r.onTimer()
		if !errors.Is(hold.Err(), ErrLost) {
			t.Fatal("valid past its deadline")
		}
		time.AfterFunc(20*time.Millisecond, func() { r.tell(verdict) })
		if got := hold.Context().Err(); got != want || (hold.Err() == nil) != (want == nil) {
			t.Errorf("got %v and %v, want %v", got, hold.Err(), want)
		}
	}
}

func TestUnconfirmedReleaseIsALossOnlyPastTheDeadline(t *testing.T) {
	for want, stall := range map[error]time.Duration{nil: time.Minute, ErrLost: 2 * time.Hour} {
		r := newRig(t, &pb.Welcome{})
		hold := r.hold(t, &pb.Grant{Token: "t", ValidMs: hourMs, GraceMs: 9 * hourMs})
		r.suspend(stall)
		context.AfterFunc(hold.Context(), func() {
			r.suspend(patienceMs * time.Millisecond)
			r.onTimer()
		})
		if got := hold.Unlock(); !errors.Is(got, want) {
			t.Errorf("after %v: got %v, want %v", stall, got, want)
		}
		if len(r.commands) != 1 || strings.Count(r.log.String(), "name=job") != 1 {
			t.Errorf("after %v: kept %v, and logged %q", stall, r.commands, r.log.String())
		}
	}
}

func TestRequestsStayWithinTheWelcomesLimits(t *testing.T) {
	r := newRig(t, &pb.Welcome{MaxCommands: 3, MaxRequestBytes: 1000})
	for id, size := range []int{1, 1, 1, 1, 600, 600, 300, 2000, 1} {
		fill := &pb.SessionCommand_Fill{Fill: &pb.FillRequest{Value: make([]byte, size)}}
		r.link.send(&pb.SessionCommand{Id: int64(id), Kind: fill})
	}
	var got [][]int64
	for _, encoded := range append(r.link.ready, r.link.filling) {
		var request pb.SessionRequest
		if err := proto.Unmarshal(encoded, &request); err != nil {
			t.Fatal(err)
		}
		var ids []int64
		for _, command := range request.Commands {
			ids = append(ids, command.Id)
		}
		got = append(got, ids)
	}
	if want := [][]int64{{0, 1, 2}, {3, 4}, {5, 6}, {7}, {8}}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("packed %v, want %v", got, want)
	}
}
