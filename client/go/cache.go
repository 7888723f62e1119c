package lockbroker

import (
	"bytes"
	"context"
	"errors"
	"time"

	pb "lockbroker/lockbrokerv1"
)

// ErrAbsent is what a loader returns when no such thing exists. That answer is cached too.
var ErrAbsent = errors.New("lockbroker: no such value")

// A LoadOption changes how [Client.GetOrLoad] works.
type LoadOption func(*pb.GetOrLoadRequest, *pb.FillRequest)

// LoadWait limits the wait for another caller's load, in place of the broker's cache.wait.
func LoadWait(d time.Duration) LoadOption {
	wait := millis(d)
	return func(load *pb.GetOrLoadRequest, _ *pb.FillRequest) { load.WaitMs = &wait }
}

// TTL is how long the loaded value is kept, in place of the broker's cache.ttl.
func TTL(d time.Duration) LoadOption {
	return func(_ *pb.GetOrLoadRequest, fill *pb.FillRequest) {
		fill.TtlMs = (d + time.Millisecond - 1).Milliseconds()
	}
}

// GetOrLoad returns the value cached at key. If there is none, one caller among all clients runs
// load, on its own goroutine, while the others wait for the result. If load fails or panics, that
// reaches its caller alone, and a waiter loads instead.
func (c *Client) GetOrLoad(
	ctx context.Context, key string, load func(context.Context) ([]byte, error), options ...LoadOption,
) ([]byte, error) {
	request, fill := &pb.GetOrLoadRequest{Key: key}, &pb.FillRequest{}
	for _, option := range options {
		option(request, fill)
	}
	turn := &Hold{name: key}
	command := newCommand(turn)
	command.message.Kind = &pb.SessionCommand_GetOrLoad{GetOrLoad: request}
	err := sendable(&command.message, key)
	if err == nil {
		err = c.session.ask(ctx, command, request.GetWaitMs())
	}
	if err != nil {
		return nil, err
	}
	if cached := command.cached; cached != nil {
		command.recycle()
		if cached.Absent {
			return nil, ErrAbsent
		}
		return bytes.Clone(cached.Value), nil // other callers may share it
	}

	defer c.session.end(turn, 0, nil) // passes the turn on, unless it was filled
	value, loadErr := load(ctx)
	if loadErr == nil {
		fill.Value = value
	} else if fill.Absent = errors.Is(loadErr, ErrAbsent); !fill.Absent {
		return nil, loadErr
	}
	if err := c.fill(turn, fill); err != nil {
		return nil, err
	}
	return value, loadErr
}

// fill fails only for a value that can never be stored. One that merely was not is still good.
func (c *Client) fill(turn *Hold, fill *pb.FillRequest) error {
	filling := &pb.SessionCommand_Fill{Fill: fill}
	if err := sendable(&pb.SessionCommand{Kind: filling}); err != nil {
		return err
	}
	if err := c.session.end(turn, 0, filling); !errors.Is(err, ErrLost) {
		return err
	}
	return nil
}

// Invalidate drops a cached value, and keeps a load that is under way from storing its own.
func (c *Client) Invalidate(ctx context.Context, key string) error {
	command := newCommand(&Hold{})
	command.message.Kind = &pb.SessionCommand_Invalidate{Invalidate: &pb.InvalidateRequest{Key: key}}
	if err := sendable(&command.message, key); err != nil {
		return err
	}
	return c.session.ask(ctx, command, 0)
}
