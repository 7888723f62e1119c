package lockbroker

import (
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "lockbroker/lockbrokerv1"
)

// The envelopes of a Session's commands and events are written and read here, since the generated
// ones cost three allocations apiece. What they contain is left to the generated code.

// Field numbers of SessionRequest and SessionResponse, SessionCommand, and SessionEvent.
const (
	fieldItems, fieldClock = 1, 2
	fieldID                = 1
	fieldWasHeld           = 1 // of Released

	kindAcquire, kindRelease, kindGetOrLoad, kindFill, kindInvalidate = 2, 3, 4, 5, 6

	kindGranted, kindRenewed, kindReleased, kindLost    = 2, 3, 4, 5
	kindFailed, kindCached, kindFilled, kindInvalidated = 6, 7, 8, 9
)

const maxRequestBytes = 4<<20 - 64

// A command is a SessionCommand without its id.
type command struct {
	kind protowire.Number
	body []byte
}

// encode appends to space. It refuses what would break the stream for all callers.
func encode(kind protowire.Number, request proto.Message, space []byte) (command, error) {
	body, err := proto.MarshalOptions{}.MarshalAppend(space, request)
	if err != nil {
		return command{}, errNotUTF8
	}
	if len(body) > maxRequestBytes-64 {
		return command{}, errTooLarge
	}
	return command{kind, body}, nil
}

// withWait overrides wait_ms: of a field that comes twice, the later counts.
func (c command) withWait(ms int32) command {
	const fieldWait = 2 // in AcquireRequest and GetOrLoadRequest alike
	body := protowire.AppendTag(c.body[:len(c.body):len(c.body)], fieldWait, protowire.VarintType)
	return command{c.kind, protowire.AppendVarint(body, uint64(ms))}
}

func releasing(token string, keepMs int32) command {
	if token == "" && keepMs == 0 {
		return command{kind: kindRelease}
	}
	release, _ := encode(kindRelease, &pb.ReleaseRequest{Token: token, KeepMs: keepMs}, nil)
	return release
}

func appendCommand(request []byte, id int64, c command) []byte {
	size := 2 + protowire.SizeVarint(uint64(id)) + protowire.SizeBytes(len(c.body))
	request = protowire.AppendVarint(protowire.AppendTag(request, fieldItems, protowire.BytesType), uint64(size))
	request = protowire.AppendVarint(protowire.AppendTag(request, fieldID, protowire.VarintType), uint64(id))
	return protowire.AppendBytes(protowire.AppendTag(request, c.kind, protowire.BytesType), c.body)
}

func appendClock(request []byte, ms int64) []byte {
	return protowire.AppendVarint(protowire.AppendTag(request, fieldClock, protowire.VarintType), uint64(ms))
}

type field struct {
	number  protowire.Number
	integer int64
	bytes   []byte
}

// fields stops at the first that is malformed.
func fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 {
			number, wireType, tagSize := protowire.ConsumeTag(message)
			if tagSize < 0 {
				return
			}
			f, value, size := field{number: number}, message[tagSize:], 0
			switch wireType {
			case protowire.BytesType:
				f.bytes, size = protowire.ConsumeBytes(value)
			case protowire.VarintType:
				var integer uint64
				integer, size = protowire.ConsumeVarint(value)
				f.integer = int64(integer)
			default:
				size = protowire.ConsumeFieldValue(number, wireType, value)
			}
			if size < 0 || !yield(f) {
				return
			}
			message = value[size:]
		}
	}
}

// last is the value of an integer field.
func last(message []byte, number protowire.Number) (value int64) {
	for f := range fields(message) {
		if f.number == number {
			value = f.integer
		}
	}
	return value
}

// decode leaves a malformed message empty, which reads as expired or not held.
func decode[M proto.Message](body []byte, into M) M {
	if proto.Unmarshal(body, into) != nil {
		proto.Reset(into)
	}
	return into
}

// rawCodec passes encoded messages through.
type rawCodec struct{}

func (rawCodec) Name() string                  { return "proto" }
func (rawCodec) Marshal(v any) ([]byte, error) { return v.([]byte), nil }
func (rawCodec) Unmarshal(data []byte, v any) error {
	*v.(*[]byte) = data
	return nil
}
