package lockbroker_test

// What the conformance suite cannot reach. tests/clients/test_go.py starts the broker.

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"lockbroker"
)

func connect(t testing.TB) (client *lockbroker.Client, name string) {
	return connectWith(t, lockbroker.Config{})
}

func connectWith(t testing.TB, config lockbroker.Config) (client *lockbroker.Client, name string) {
	config.Address = os.Getenv("LOCKBROKER_TEST_ADDRESS")
	if config.Address == "" {
		t.Skip("LOCKBROKER_TEST_ADDRESS names no broker")
	}
	client, err := lockbroker.New(config)
	expect(t, err, nil)
	t.Cleanup(func() { client.Close() })
	return client, fmt.Sprint("test:", rand.Int64(), ":")
}

func expect(t testing.TB, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
}

func lock(t *testing.T, client *lockbroker.Client, name string, options ...lockbroker.Option) *lockbroker.Hold {
	t.Helper()
	hold, err := client.Lock(context.Background(), name, options...)
	expect(t, err, nil)
	return hold
}

func TestHoldKeepsTheValuesOfItsContextButOutlivesIt(t *testing.T) {
	client, name := connect(t)
	type key struct{}
	ctx, cancel := context.WithCancel(context.WithValue(context.Background(), key{}, "trace"))
	hold, err := client.Lock(ctx, name)
	expect(t, err, nil)
	cancel()
	expect(t, hold.Context().Err(), nil)
	if got := hold.Context().Value(key{}); got != "trace" {
		t.Errorf("the value is %v", got)
	}

	expect(t, hold.Unlock(), nil)
	expect(t, hold.Unlock(), nil)
	expect(t, hold.Context().Err(), context.Canceled)
	expect(t, context.Cause(hold.Context()), lockbroker.ErrUnlocked)
}

func TestLossReachesDerivedContextsWithItsCause(t *testing.T) {
	client, name := connect(t)
	hold := lock(t, client, name, lockbroker.MaxHold(200*time.Millisecond))
	work, cancel := context.WithTimeout(hold.Context(), time.Minute)
	defer cancel()
	<-work.Done()
	expect(t, context.Cause(work), lockbroker.ErrLost)
	expect(t, hold.Unlock(), lockbroker.ErrLost)
}

func TestDeadlineEndsTheWait(t *testing.T) {
	client, name := connect(t)
	lock(t, client, name)
	ctx, cancel := context.WithTimeout(context.Background(), 50*time.Millisecond)
	defer cancel()
	_, err := client.Lock(ctx, name)
	expect(t, err, context.DeadlineExceeded)
	_, err = client.Lock(context.Background(), name, lockbroker.Wait(-time.Second))
	expect(t, err, lockbroker.ErrBusy)
}

func TestUnsendableRequestsFailAlone(t *testing.T) {
	client, name := connect(t)
	bystander := lock(t, client, name)
	_, notText := client.Lock(context.Background(), "\xff")
	_, longName := client.Lock(context.Background(), strings.Repeat("x", 5<<20))
	_, largeValue := client.Put(context.Background(), name+":value", make([]byte, 5<<20))
	for _, err := range []error{notText, longName, largeValue} {
		if status.Code(err) != codes.InvalidArgument {
			t.Errorf("got %v", err)
		}
	}
	expect(t, bystander.Unlock(), nil)
}

func TestLoaderThatPanicsPassesItsTurnOn(t *testing.T) {
	client, name := connect(t)
	func() {
		defer func() { expect(t, recover().(error), os.ErrInvalid) }()
		client.GetOrLoad(context.Background(), name, func(context.Context) ([]byte, error) { panic(os.ErrInvalid) })
	}()
	_, err := client.GetOrLoad(context.Background(), name, func(context.Context) ([]byte, error) {
		return nil, lockbroker.ErrAbsent
	})
	expect(t, err, lockbroker.ErrAbsent)
}

func TestLoadersContextMayAskForItsKeyOnceTheLoaderHasReturned(t *testing.T) {
	client, name := connect(t)
	var kept context.Context
	load := func(ctx context.Context) ([]byte, error) {
		kept = ctx
		return nil, nil
	}
	client.GetOrLoad(context.Background(), name, load)
	_, err := client.GetOrLoad(kept, name+"other", func(ctx context.Context) ([]byte, error) {
		return client.GetOrLoad(ctx, name, load)
	})
	expect(t, err, nil)
}

func TestHookHearsOfEachEndOnceThoughItPanics(t *testing.T) {
	events := make(chan lockbroker.Event, 16)
	client, name := connectWith(t, lockbroker.Config{
		Logger: slog.New(slog.NewTextHandler(io.Discard, nil)),
		OnEvent: func(_ context.Context, event lockbroker.Event) {
			events <- event
			panic("a faulty hook")
		},
	})
	next := func(kind lockbroker.EventKind, cause error) lockbroker.Event {
		t.Helper()
		event := <-events
		if event.Kind != kind || event.Name != name || !errors.Is(event.Cause, cause) {
			t.Fatalf("got %+v, want %v with %v", event, kind, cause)
		}
		return event
	}

	hold := lock(t, client, name, lockbroker.Shared())
	next(lockbroker.Granted, nil)
	client.Lock(context.Background(), name, lockbroker.Wait(50*time.Millisecond))
	waited := next(lockbroker.NotGranted, lockbroker.ErrBusy).Waited
	expect(t, hold.Unlock(), nil)
	expect(t, hold.Unlock(), nil)
	if got := next(lockbroker.Released, nil); got.Held < waited || waited == 0 || got.Fence != hold.Fence() || got.Mode != lockbroker.ModeShared {
		t.Errorf("got %+v, after a wait of %v", got, waited)
	}

	hold = lock(t, client, name, lockbroker.MaxHold(200*time.Millisecond))
	next(lockbroker.Granted, nil)
	next(lockbroker.Lost, lockbroker.ErrLost)
	expect(t, hold.Unlock(), lockbroker.ErrLost)
	if len(events) > 0 {
		t.Errorf("also got %+v", <-events)
	}
}

func TestBurstLargerThanOneRequestIsSplit(t *testing.T) {
	client, name := connect(t)
	label := lockbroker.Label(strings.Repeat("x", 1000))
	var callers sync.WaitGroup
	for i := range 5000 {
		callers.Add(1)
		go func() {
			defer callers.Done()
			hold, err := client.Lock(context.Background(), fmt.Sprint(name, i), label)
			if err == nil {
				err = hold.Unlock()
			}
			if err != nil {
				t.Error(err)
			}
		}()
	}
	callers.Wait()
}

func TestCloseEndsHoldsWatchesAndLaterCalls(t *testing.T) {
	client, name := connect(t)
	hold := lock(t, client, name)
	var last error
	for _, last = range client.Observe(context.Background(), name) {
		client.Close()
	}
	expect(t, last, lockbroker.ErrClosed)
	expect(t, hold.Err(), lockbroker.ErrLost)
	_, err := client.Lock(context.Background(), name)
	expect(t, err, lockbroker.ErrClosed)
}
