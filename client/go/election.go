package lockbroker

import (
	"context"
	"errors"
	"iter"
	"slices"
	"time"
	"unicode/utf8"

	"google.golang.org/grpc"

	pb "lockbroker/lockbrokerv1"
)

// A Leader is the holder of an election's lock. The zero value means that there is none.
type Leader struct {
	Label string
	Fence int64 // rises with each term
}

// Campaign waits to become the leader of name, shown to observers as label. Unlock resigns.
func (c *Client) Campaign(ctx context.Context, name, label string, options ...Option) (*Hold, error) {
	return c.Lock(ctx, name, append(slices.Clip(options), Label(label), Sticky(false))...)
}

// Observe yields the leader of name now and at each change. It is silent while the broker is
// away. If it ends by itself, it yields an error last: that of ctx, ErrClosed or a refusal.
func (c *Client) Observe(ctx context.Context, name string) iter.Seq2[Leader, error] {
	return func(yield func(Leader, error) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		if !utf8.ValidString(name) {
			yield(Leader{}, errNotUTF8)
			return
		}
		last := Leader{Fence: -1}
		for {
			stream, err := c.broker.Watch(ctx, &pb.InspectRequest{Name: name, HoldersOnly: true}, grpc.WaitForReady(true))
			for err == nil {
				var state *pb.LockState
				if state, err = stream.Recv(); err == nil && leaderOf(state) != last {
					if last = leaderOf(state); !yield(last, nil) {
						return
					}
				}
			}
			if err = streamError(err); errors.Is(err, ErrUnavailable) {
				err = c.pause(ctx)
			}
			if err != nil {
				yield(Leader{}, err)
				return
			}
		}
	}
}

func (c *Client) pause(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-c.session.link.done:
		return ErrClosed
	case <-time.After(lastPause):
		return nil
	}
}

func leaderOf(state *pb.LockState) Leader {
	for _, holder := range state.Holders {
		if !holder.Kept && !holder.Lender {
			return Leader{Label: holder.Label, Fence: holder.Fence}
		}
	}
	return Leader{}
}
