package lockbroker

import (
	"math"
	"time"

	pb "lockbroker/lockbrokerv1"
)

// An Option changes how [Client.Lock] takes a lock.
type Option func(*pb.AcquireRequest)

// Wait limits the time in the queue. Zero or less tries once.
func Wait(d time.Duration) Option {
	return func(r *pb.AcquireRequest) { r.WaitMs = millis(d) }
}

// Shared takes a read lock.
func Shared() Option {
	return func(r *pb.AcquireRequest) { r.Mode = pb.LockMode_LOCK_MODE_SHARED }
}

// Semaphore takes some of the permits of a semaphore.
func Semaphore(capacity, permits int32) Option {
	return func(r *pb.AcquireRequest) {
		r.Mode, r.Capacity, r.Permits = pb.LockMode_LOCK_MODE_SEMAPHORE, capacity, permits
	}
}

// Also takes more locks in the same hold: all or none.
func Also(names ...string) Option {
	return func(r *pb.AcquireRequest) { r.ExtraNames = append(r.ExtraNames, names...) }
}

// ReentryKey lets holds with the same key in together. Make it random for each task.
func ReentryKey(key string) Option {
	return func(r *pb.AcquireRequest) { r.ReentryKey = key }
}

// Label is shown to whoever inspects or watches the lock.
func Label(label string) Option {
	return func(r *pb.AcquireRequest) { r.Label = label }
}

// Lease is how long the lock outlives its last renewal. The broker renews it either way.
func Lease(d time.Duration) Option {
	return func(r *pb.AcquireRequest) { r.LeaseMs = millis(d) }
}

// MaxHold makes the hold end this long after its grant, even if its holder hangs.
func MaxHold(d time.Duration) Option {
	return func(r *pb.AcquireRequest) { r.MaxHoldMs = millis(d) }
}

// Sticky lets the broker keep the lock and lend it to its own callers, which saves trips to Redis.
// Callers of different brokers are then not served in strict arrival order. It overrides [Config.Sticky].
func Sticky(sticky bool) Option {
	return func(r *pb.AcquireRequest) { r.Sticky = sticky }
}

// Task names the goroutine that waits for the lock and will hold it, such as by a request's id.
// Deadlocks are found by it, so let no two goroutines that run at once share a name.
func Task(name string) Option {
	return func(r *pb.AcquireRequest) { r.Task = name }
}

func millis(d time.Duration) int32 { return int32(min(max(roundedUp(d), 0), math.MaxInt32)) }

// roundedUp is in milliseconds. Zero has a meaning of its own in every field.
func roundedUp(d time.Duration) int64 {
	if d <= 0 {
		return d.Milliseconds()
	}
	return (d - 1).Milliseconds() + 1
}
