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

// millis rounds up, since zero has a meaning of its own in every field.
func millis(d time.Duration) int32 {
	d = min(max(d, 0), math.MaxInt32*time.Millisecond)
	return int32((d + time.Millisecond - 1) / time.Millisecond)
}
