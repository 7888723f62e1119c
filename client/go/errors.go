package lockbroker

import (
	"errors"
	"fmt"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// Test for these with [errors.Is]. Other refusals have a code that [status.Code] reads.
var (
	// ErrBusy means that the lock, or another caller's load, stayed busy for the whole wait.
	ErrBusy = errors.New("lockbroker: busy")
	// ErrLost means that a hold ended before it was unlocked, so others may have had the lock.
	ErrLost = errors.New("lockbroker: hold lost")
	// ErrUnavailable means that the broker, or its Redis, did not answer in time.
	ErrUnavailable = errors.New("lockbroker: unavailable")
	// ErrLoadFailed means that the loaders of other callers, for which this one waited, failed.
	ErrLoadFailed = errors.New("lockbroker: load failed")
	// ErrUnlocked is why a hold's context ends when all went well.
	ErrUnlocked = errors.New("lockbroker: hold unlocked")
	// ErrClosed means that the client was closed.
	ErrClosed = errors.New("lockbroker: client closed")
)

var (
	errInDoubt   = fmt.Errorf("%w, unless the broker confirms that it was never interrupted", ErrLost)
	errOldBroker = refused(codes.FailedPrecondition, "the broker is older than this client: upgrade the broker")
	errNoAnswer  = refused(codes.Unavailable, "the broker did not answer in time")
	errNotUTF8   = refused(codes.InvalidArgument, "names, keys, labels and tasks must be valid UTF-8")
	errBadTTL    = refused(codes.InvalidArgument, "the ttl must be above zero; to keep a value for good, use NeverExpires")
	errTooLarge  = refused(codes.InvalidArgument, "the request is larger than 4 MiB")
)

func lostBecause(cause error) error { return fmt.Errorf("%w: %w", ErrLost, cause) }

type refusal struct{ status *status.Status }

func refused(code codes.Code, message string) error { return refusal{status.New(code, message)} }

func (r refusal) Error() string {
	return fmt.Sprintf("lockbroker: %s: %s", r.status.Code(), r.status.Message())
}

func (r refusal) GRPCStatus() *status.Status { return r.status }

func (r refusal) Is(target error) bool {
	code := r.status.Code()
	return target == ErrBusy && code == codes.Aborted || target == ErrUnavailable && code == codes.Unavailable ||
		target == ErrLoadFailed && code == codes.Unknown
}

// streamError says why a stream ended. It is ErrUnavailable unless the broker refused the stream.
func streamError(err error) error {
	ended := status.Convert(err)
	switch ended.Code() {
	case codes.Unauthenticated, codes.PermissionDenied, codes.InvalidArgument,
		codes.FailedPrecondition, codes.ResourceExhausted, codes.Unimplemented:
		return refusal{ended}
	default:
		return refused(codes.Unavailable, ended.Message())
	}
}

// isLasting is true of a streamError that the next stream would end with too.
func isLasting(err error) bool {
	code := status.Code(err)
	return code != codes.Unavailable && code != codes.ResourceExhausted
}
