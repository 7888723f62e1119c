package main

import (
	"context"
	"io"
	"log"
	"math"
	"time"

	"github.com/go-redsync/redsync/v4"
	redsyncredis "github.com/go-redsync/redsync/v4/redis"
	redsyncgoredis "github.com/go-redsync/redsync/v4/redis/goredis/v9"
	redsyncrueidis "github.com/go-redsync/redsync/v4/redis/rueidis"
	"github.com/redis/go-redis/v9"
	"github.com/redis/rueidis"
	"github.com/redis/rueidis/rueidiscompat"
	"github.com/redis/rueidis/rueidislock"
	etcd "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	recipe "go.etcd.io/etcd/client/v3/experimental/recipes"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"lockbroker"
	pb "lockbroker/lockbrokerv1"
)

const lease = 10 * time.Second

var background = context.Background()

// A lock waits for one caller's grant, and returns the call that releases it.
// Only lockbroker and etcd can take it shared.
type lock func(shared bool) (release func() error)

// A locker makes one caller's locks.
type locker func(name string) lock

type library struct {
	locker  func(j job, caller int) locker
	stub    pb.BrokerClient // of the bare libraries
	closers []func()
}

func (l *library) own(client io.Closer) {
	l.closers = append(l.closers, func() { check(client.Close()) })
}

func (l *library) close() {
	for _, closer := range l.closers {
		closer()
	}
}

func open(name string, addresses []string, callers int) *library {
	l := &library{}
	switch name {
	case "lockbroker":
		l.openLockbroker(addresses)
	case "hold":
		l.dial(addresses[0])
		l.locker = func(job, int) locker { return l.hold }
	case "redsync-pool", "redsync-duplex", "redsync-rueidis":
		l.openRedsync(name, addresses[0], callers)
	case "rueidislock":
		l.openRueidislock(addresses[0])
	case "etcd":
		l.openEtcd(addresses[0])
	default:
		log.Fatal("no such library: ", name)
	}
	return l
}

func (l *library) openLockbroker(addresses []string) {
	var clients []*lockbroker.Client
	for _, address := range addresses {
		client := must(lockbroker.New(lockbroker.Config{Address: address}))
		l.own(client)
		clients = append(clients, client)
	}
	l.locker = func(j job, caller int) locker {
		client := clients[caller%len(clients)]
		var exclusive []lockbroker.Option
		if j["sticky"] == "1" {
			exclusive = append(exclusive, lockbroker.Sticky(true))
		}
		reading := append([]lockbroker.Option{lockbroker.Shared()}, exclusive...)
		var hold *lockbroker.Hold
		release := func() error { return hold.Unlock() }
		return func(name string) lock {
			return func(shared bool) func() error {
				options := exclusive
				if shared {
					options = reading
				}
				hold = must(client.Lock(background, name, options...))
				return release
			}
		}
	}
}

func (l *library) dial(address string) {
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	l.own(connection)
	l.stub = pb.NewBrokerClient(connection)
}

// Ending the stream has no answer, but the caller's next grant of that name has to wait for it.
func (l *library) hold(name string) lock {
	return func(bool) func() error {
		ctx, cancel := context.WithCancel(background)
		l.openHold(ctx, name)
		return func() error {
			cancel()
			return nil
		}
	}
}

func (l *library) openHold(ctx context.Context, name string) (pb.Broker_HoldClient, *pb.Grant) {
	stream := must(l.stub.Hold(ctx, &pb.AcquireRequest{Name: name, WaitMs: -1}))
	grant := must(stream.Recv()).GetGranted()
	if grant == nil {
		log.Fatal("a Hold stream began without a grant")
	}
	return stream, grant
}

func (l *library) openRedsync(driver, address string, callers int) {
	locks := redsync.New(l.redsyncPool(driver, address, callers))
	l.locker = func(j job, _ int) locker {
		options := []redsync.Option{
			redsync.WithExpiry(lease), redsync.WithTimeoutFactor(0.5),
			redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(j.millis("retry_ms")),
		}
		return func(name string) lock {
			mutex := locks.NewMutex(name, options...)
			release := func() error {
				_, err := mutex.Unlock()
				return err
			}
			return func(bool) func() error {
				check(mutex.Lock())
				return release
			}
		}
	}
}

func (l *library) redsyncPool(driver, address string, callers int) redsyncredis.Pool {
	if driver == "redsync-rueidis" {
		option := rueidis.ClientOption{InitAddress: []string{address}, DisableCache: true, PipelineMultiplex: -1}
		client := must(rueidis.NewClient(option))
		l.closers = append(l.closers, client.Close)
		return redsyncrueidis.NewPool(rueidiscompat.NewAdapter(client))
	}
	client := redis.NewClient(&redis.Options{Addr: address, PoolSize: callers})
	l.own(client)
	if driver == "redsync-pool" {
		return redsyncgoredis.NewPool(client)
	}
	options := redis.DefaultBlockingAutoPipelineOptions()
	options.FullDuplex = true
	return redsyncgoredis.NewPool(must(client.AutoPipelineWithOptions(options)))
}

// The settings that its README advises for one Redis: one key, and no notice of its own writes.
func (l *library) openRueidislock(address string) {
	locks := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: []string{address}},
		KeyMajority:    1,
		NoLoopTracking: true,
		KeyValidity:    lease,
		TryNextAfter:   lease / 2,
	}))
	l.closers = append(l.closers, locks.Close)
	byName := func(name string) lock {
		return func(bool) func() error {
			for {
				// It can miss a release and wait for ever, so a wait that is too long begins again.
				waiting, giveUp := context.WithCancel(background)
				timer := time.AfterFunc(250*time.Millisecond, giveUp)
				_, release, err := locks.WithContext(waiting, name)
				if timer.Stop() {
					check(err)
					return func() error {
						release() // It returns once the key is deleted.
						giveUp()
						return nil
					}
				}
				if err == nil {
					release()
				}
			}
		}
	}
	l.locker = func(job, int) locker { return byName }
}

// The read-write lock of etcd's own client, with a lasting session for each caller.
func (l *library) openEtcd(address string) {
	client := must(etcd.New(etcd.Config{Endpoints: []string{address}}))
	sessions := map[int]*concurrency.Session{}
	l.closers = append(l.closers, func() {
		for _, session := range sessions {
			session.Orphan()
		}
		check(client.Close())
	})
	l.locker = func(_ job, caller int) locker {
		if sessions[caller] == nil {
			sessions[caller] = must(concurrency.NewSession(client))
		}
		session := sessions[caller]
		return func(name string) lock {
			mutex := recipe.NewRWMutex(session, name)
			return func(shared bool) func() error {
				if shared {
					check(mutex.RLock())
					return mutex.RUnlock
				}
				check(mutex.Lock())
				return mutex.Unlock
			}
		}
	}
}
