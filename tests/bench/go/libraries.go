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
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"lockbroker"
	pb "lockbroker/lockbrokerv1"
)

const lease = 10 * time.Second

var background = context.Background()

// A lock waits for one caller's grant, and returns the call that releases it.
type lock func() (release func() error)

type library struct {
	lock    func(caller int, name string) lock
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
	case "unary":
		l.dial(addresses[0])
		l.lock = l.unary
	case "hold":
		l.dial(addresses[0])
		l.lock = l.hold
	case "redsync-pool", "redsync-pipeline", "redsync-duplex", "redsync-rueidis":
		l.openRedsync(name, addresses, callers)
	case "rueidislock":
		l.openRueidislock(addresses[0])
	case "etcd":
		l.openEtcd(addresses)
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
	l.lock = func(caller int, name string) lock {
		client := clients[caller%len(clients)]
		var hold *lockbroker.Hold
		release := func() error { return hold.Unlock() }
		return func() func() error {
			hold = must(client.Lock(background, name))
			return release
		}
	}
}

func (l *library) dial(address string) {
	connection := must(grpc.NewClient(address, grpc.WithTransportCredentials(insecure.NewCredentials())))
	l.own(connection)
	l.stub = pb.NewBrokerClient(connection)
}

func (l *library) unary(_ int, name string) lock {
	return func() func() error {
		grant := must(l.stub.Acquire(background, &pb.AcquireRequest{Name: name, WaitMs: -1}))
		return func() error {
			if !must(l.stub.Release(background, &pb.ReleaseRequest{Token: grant.Token})).WasHeld {
				return lockbroker.ErrLost
			}
			return nil
		}
	}
}

// Ending the stream has no answer, but the caller's next grant of that name has to wait for it.
func (l *library) hold(_ int, name string) lock {
	return func() func() error {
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

// Several addresses are the nodes of one Redlock.
func (l *library) openRedsync(driver string, addresses []string, callers int) {
	var pools []redsyncredis.Pool
	for _, address := range addresses {
		pools = append(pools, l.redsyncPool(driver, address, callers))
	}
	locks := redsync.New(pools...)
	l.lock = func(_ int, name string) lock {
		mutex := locks.NewMutex(name, redsync.WithExpiry(lease), redsync.WithTimeoutFactor(0.5),
			redsync.WithTries(math.MaxInt), redsync.WithRetryDelay(time.Millisecond))
		release := func() error {
			_, err := mutex.Unlock()
			return err
		}
		return func() func() error {
			check(mutex.Lock())
			return release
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
	options.FullDuplex = driver == "redsync-duplex"
	return redsyncgoredis.NewPool(must(client.AutoPipelineWithOptions(options)))
}

// The settings that its README advises for one Redis: one key, and no notice of its own writes.
func (l *library) openRueidislock(address string) {
	locker := must(rueidislock.NewLocker(rueidislock.LockerOption{
		ClientOption:   rueidis.ClientOption{InitAddress: []string{address}},
		KeyMajority:    1,
		NoLoopTracking: true,
		KeyValidity:    lease,
		TryNextAfter:   lease / 2,
	}))
	l.closers = append(l.closers, locker.Close)
	l.lock = func(_ int, name string) lock {
		return func() func() error {
			_, release, err := locker.WithContext(background, name)
			check(err)
			return func() error {
				release() // It returns once the key is deleted.
				return nil
			}
		}
	}
}

// Each caller keeps one session, since callers that share a session do not exclude each other.
func (l *library) openEtcd(addresses []string) {
	client := must(etcd.New(etcd.Config{Endpoints: addresses[:1]}))
	sessions := map[int]*concurrency.Session{}
	l.closers = append(l.closers, func() {
		for _, session := range sessions {
			session.Orphan()
		}
		check(client.Close())
	})
	l.lock = func(caller int, name string) lock {
		if sessions[caller] == nil {
			sessions[caller] = must(concurrency.NewSession(client))
		}
		mutex := concurrency.NewMutex(sessions[caller], name)
		return func() func() error {
			check(mutex.Lock(background))
			return func() error { return mutex.Unlock(background) }
		}
	}
}
