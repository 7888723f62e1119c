package lockbroker

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"sync/atomic"
	"time"

	"google.golang.org/grpc/codes"

	pb "lockbroker/lockbrokerv1"
)

var (
	// ErrAbsent is what a loader returns when no such thing exists. That answer is cached too.
	ErrAbsent = errors.New("lockbroker: no such value")
	// ErrNotCached is what Get returns when nothing fresh is cached.
	ErrNotCached = errors.New("lockbroker: not cached")
)

const (
	neverExpires   = -1
	refusedTTL     = math.MinInt64
	longestFailure = 1000 // bytes
)

// A LoadOption changes how [Client.GetOrLoad] or [Client.Put] works.
type LoadOption func(*pb.GetOrLoadRequest, *pb.FillRequest)

// LoadWait limits the wait for another caller's load, in place of the broker's cache.wait.
func LoadWait(d time.Duration) LoadOption {
	wait := millis(d)
	return func(load *pb.GetOrLoadRequest, _ *pb.FillRequest) { load.WaitMs = &wait }
}

// TTL is how long the value is kept, in place of the broker's cache.ttl. Zero or less fails the call.
func TTL(d time.Duration) LoadOption {
	return func(_ *pb.GetOrLoadRequest, fill *pb.FillRequest) {
		if fill.TtlMs = roundedUp(d); d <= 0 {
			fill.TtlMs = refusedTTL
		}
	}
}

// NeverExpires keeps the value until it is invalidated, or Redis evicts it.
func NeverExpires() LoadOption {
	return func(_ *pb.GetOrLoadRequest, fill *pb.FillRequest) { fill.TtlMs = neverExpires }
}

// Stale serves the old value for d after its TTL, while one caller reloads it and if that reload fails.
// Nothing stale is served after an invalidation.
func Stale(d time.Duration) LoadOption {
	return func(load *pb.GetOrLoadRequest, _ *pb.FillRequest) { load.StaleMs = roundedUp(d) }
}

func apply(key string, options []LoadOption) (*pb.GetOrLoadRequest, *pb.FillRequest, error) {
	request, fill := &pb.GetOrLoadRequest{Key: key}, &pb.FillRequest{}
	for _, option := range options {
		option(request, fill)
	}
	if fill.TtlMs == refusedTTL {
		return nil, nil, errBadTTL
	}
	return request, fill, nil
}

// loading is the key of a value in a loader's context, which is true until that loader returns.
type loading struct {
	client *Client
	key    string
}

// GetOrLoad returns the value cached at key. If there is none, one caller among all clients runs
// load, on its own goroutine, while the others wait for the result. A loaded value is returned even
// if it cannot be stored.
//
// If load fails, its caller gets that error, unless a [Stale] value can be served, and a waiter
// loads instead. If that one fails too, those who then wait get [ErrLoadFailed].
func (c *Client) GetOrLoad(
	ctx context.Context, key string, load func(context.Context) ([]byte, error), options ...LoadOption,
) ([]byte, error) {
	request, fill, err := apply(key, options)
	if err != nil {
		return nil, err
	}
	if c.loaders.Load() > 0 {
		if running, _ := ctx.Value(loading{c, key}).(*atomic.Bool); running != nil && running.Load() {
			return nil, refused(codes.FailedPrecondition, "the loader of "+key+" asked for its own key, and would wait for itself")
		}
	}
	turn := &Hold{name: key}
	command := newCommand(turn)
	command.message.Kind = &pb.SessionCommand_GetOrLoad{GetOrLoad: request}
	if err := c.askAbout(ctx, key, command, request.GetWaitMs()); err != nil {
		return nil, err
	}
	if cached := command.cached; cached != nil {
		command.recycle()
		return valueOf(cached)
	}

	defer c.session.end(turn, 0, nil) // passes the turn on, unless it was filled
	value, err := c.runLoader(ctx, turn, load)
	if fill.Absent = errors.Is(err, ErrAbsent); err == nil || fill.Absent {
		if err == nil {
			fill.Value = bytes.Clone(value) // it may be sent again after its caller has changed it
		}
		c.fill(turn, fill)
		return value, err
	}
	if ctx.Err() != nil || errors.Is(err, context.Canceled) {
		return nil, err
	}
	stale := c.fill(turn, failure(err.Error()))
	if stale == nil {
		return nil, err
	}
	c.session.log("lockbroker: serving a stale value, since its loader failed", key, err)
	return valueOf(stale)
}

// runLoader reports a panic as a failure, and lets it go on.
func (c *Client) runLoader(ctx context.Context, turn *Hold, load func(context.Context) ([]byte, error)) ([]byte, error) {
	running := new(atomic.Bool)
	running.Store(true)
	c.loaders.Add(1)
	defer func() {
		c.loaders.Add(-1)
		if running.Swap(false) {
			c.fill(turn, failure("the loader panicked"))
		}
	}()
	value, err := load(context.WithValue(ctx, loading{c, turn.name}, running))
	running.Store(false)
	return value, err
}

func failure(why string) *pb.FillRequest {
	// A broker that knows no failures would store an empty value, but it refuses this TTL.
	return &pb.FillRequest{Failure: cmp.Or(abridged(why, longestFailure), "the loader gave no cause"), TtlMs: neverExpires}
}

// fill never fails, since the loader's outcome is its caller's whatever becomes of the fill.
func (c *Client) fill(turn *Hold, fill *pb.FillRequest) (stale *pb.Cached) {
	filling := &pb.SessionCommand_Fill{Fill: fill}
	err := sendable(&pb.SessionCommand{Kind: filling})
	if err == nil {
		stale, err = c.session.end(turn, 0, filling)
	}
	if err != nil {
		c.session.log("lockbroker: load not stored", turn.name, err)
	}
	return stale
}

// Get returns what is cached and fresh at key, or else [ErrNotCached]. It neither loads nor waits
// for a load. It returns [ErrAbsent] if that is what a loader found.
func (c *Client) Get(ctx context.Context, key string) ([]byte, error) {
	command := newCommand(&Hold{})
	command.message.Kind = &pb.SessionCommand_Get{Get: &pb.GetRequest{Key: key}}
	if err := c.askAbout(ctx, key, command, 0); err != nil {
		return nil, err
	}
	defer command.recycle()
	if command.cached == nil {
		return nil, ErrNotCached
	}
	return valueOf(command.cached)
}

// Put stores a value, and keeps a load that is under way from storing its own.
func (c *Client) Put(ctx context.Context, key string, value []byte, options ...LoadOption) (stored bool, err error) {
	return c.put(ctx, &pb.PutRequest{Key: key, Value: value}, options)
}

// PutIfAbsent is Put, but leaves a value that is already there.
func (c *Client) PutIfAbsent(ctx context.Context, key string, value []byte, options ...LoadOption) (stored bool, err error) {
	return c.put(ctx, &pb.PutRequest{Key: key, Value: value, IfAbsent: true}, options)
}

func (c *Client) put(ctx context.Context, put *pb.PutRequest, options []LoadOption) (stored bool, err error) {
	request, fill, err := apply(put.Key, options)
	if err != nil {
		return false, err
	}
	put.TtlMs, put.StaleMs = fill.TtlMs, request.StaleMs
	command := newCommand(&Hold{})
	command.message.Kind = &pb.SessionCommand_Put{Put: put}
	if err := c.askAbout(ctx, put.Key, command, 0); err != nil {
		return false, err
	}
	return command.stored, nil
}

// Invalidate drops a cached value, and keeps a load that is under way from storing its own.
func (c *Client) Invalidate(ctx context.Context, key string) error {
	command := newCommand(&Hold{})
	command.message.Kind = &pb.SessionCommand_Invalidate{Invalidate: &pb.InvalidateRequest{Key: key}}
	return c.askAbout(ctx, key, command, 0)
}

// Clear invalidates every string whose key starts with prefix, which is plain text and must not be empty.
func (c *Client) Clear(ctx context.Context, prefix string) (dropped int64, err error) {
	command := newCommand(&Hold{})
	command.message.Kind = &pb.SessionCommand_Clear{Clear: &pb.ClearRequest{Prefix: prefix}}
	if err := c.askAbout(ctx, prefix, command, 0); err != nil {
		return 0, err
	}
	return command.dropped, nil
}

func (c *Client) askAbout(ctx context.Context, key string, command *command, waitMs int32) error {
	if err := sendable(&command.message, key); err != nil {
		return err
	}
	return c.session.ask(ctx, command, waitMs)
}

func valueOf(cached *pb.Cached) ([]byte, error) {
	if cached.Absent {
		return nil, ErrAbsent
	}
	return bytes.Clone(cached.Value), nil // other callers may share it
}
