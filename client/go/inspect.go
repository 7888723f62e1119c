package lockbroker

import (
	"context"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc/connectivity"

	pb "lockbroker/lockbrokerv1"
)

// A Mode is how a lock is held, or asked for.
type Mode string

const (
	ModeExclusive Mode = "exclusive"
	ModeShared    Mode = "shared"
	ModeSemaphore Mode = "semaphore"
)

// LockInfo says who holds a lock and who waits for it.
type LockInfo struct {
	Holders []Party
	Waiters []Party // in the order in which they will be served
	// How many there are in all. The lists are cut short on a very crowded lock.
	HolderCount, WaiterCount int64
	Capacity                 int32  // of a semaphore
	Foreign                  string // describes the key, if another lock client wrote it
}

// A Party is a holder or a waiter.
type Party struct {
	Label     string
	Owner     Owner
	Broker    string // the id of the one that it came through
	Mode      Mode
	Permits   int32
	Fence     int64
	Age       time.Duration // how long it has held, or waited
	ExpiresIn time.Duration
	Kept      bool // it was released with a keep, and only keeps others out now
	Lender    bool // it is a broker, which lends the lock to its sticky callers
}

// An Owner is a process, and perhaps a [Task] of it. What its client did not say is zero.
type Owner struct {
	Program, Host string
	PID           int64
	Task          string
}

// Inspect tells who holds a lock and who waits for it. It does not wait for a broker that is down.
func (c *Client) Inspect(ctx context.Context, name string) (LockInfo, error) {
	if !utf8.ValidString(name) {
		return LockInfo{}, errNotUTF8
	}
	state, err := c.broker.Inspect(ctx, &pb.InspectRequest{Name: name})
	switch {
	case err == nil:
		return LockInfo{
			Holders: partiesOf(state.Holders), Waiters: partiesOf(state.Waiters),
			HolderCount: state.HolderCount, WaiterCount: state.WaiterCount,
			Capacity: state.Capacity, Foreign: state.Foreign,
		}, nil
	case ctx.Err() != nil:
		return LockInfo{}, ctx.Err()
	case c.conn.GetState() == connectivity.Shutdown:
		return LockInfo{}, ErrClosed
	default:
		return LockInfo{}, streamError(err)
	}
}

func partiesOf(wire []*pb.Party) (parties []Party) {
	for _, p := range wire {
		parties = append(parties, Party{
			Label: p.Label, Broker: p.Broker, Mode: modeOf(p.Mode), Permits: p.Permits, Fence: p.Fence,
			Owner:     Owner{p.Owner.GetProgram(), p.Owner.GetHost(), p.Owner.GetPid(), p.Owner.GetTask()},
			Age:       time.Duration(p.AgeMs) * time.Millisecond,
			ExpiresIn: time.Duration(p.ExpiresInMs) * time.Millisecond,
			Kept:      p.Kept, Lender: p.Lender,
		})
	}
	return parties
}

func modeOf(mode pb.LockMode) Mode {
	switch mode {
	case pb.LockMode_LOCK_MODE_SHARED:
		return ModeShared
	case pb.LockMode_LOCK_MODE_SEMAPHORE:
		return ModeSemaphore
	default:
		return ModeExclusive
	}
}
