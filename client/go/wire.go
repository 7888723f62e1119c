package lockbroker

import (
	"slices"
	"unicode/utf8"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "lockbroker/lockbrokerv1"
)

// The messages of a lock and its unlock are written and read here, since the generated code would
// cost as much as all the rest of the client. Other messages are left to it.

// Field numbers of SessionRequest and SessionResponse, SessionCommand, and SessionEvent.
const (
	fieldItems, fieldClock = 1, 2
	fieldTakesRepeats      = 3
	fieldID                = 1
	fieldRepeat            = 3 // of Cached
	fieldWasHeld           = 1 // of Released
	fieldRenewedMs         = 1 // of Renewed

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

// checked refuses what would break the stream for all callers.
func (c command) checked(validUTF8 bool) (command, error) {
	if !validUTF8 {
		return command{}, errNotUTF8
	}
	if len(c.body) > maxRequestBytes-64 {
		return command{}, errTooLarge
	}
	return c, nil
}

func encode(kind protowire.Number, request proto.Message) (command, error) {
	body, err := proto.Marshal(request)
	return command{kind, body}.checked(err == nil)
}

// acquiring is encode for an AcquireRequest. It appends to body.
func acquiring(r *pb.AcquireRequest, body []byte) (command, error) {
	for number, text := range [...]string{1: r.Name, 7: r.ReentryKey, 8: r.Label, 11: r.RequestId} {
		if text != "" {
			body = protowire.AppendString(appendTag(body, number, protowire.BytesType), text)
		}
	}
	for number, value := range [...]int32{2: r.WaitMs, r.LeaseMs, int32(r.Mode), r.Capacity, r.Permits, 10: r.MaxHoldMs} {
		if value != 0 {
			body = protowire.AppendVarint(appendTag(body, number, protowire.VarintType), uint64(value))
		}
	}
	for _, name := range r.ExtraNames {
		body = protowire.AppendString(appendTag(body, 9, protowire.BytesType), name)
	}
	valid := func(texts ...string) bool {
		return !slices.ContainsFunc(texts, func(text string) bool { return !utf8.ValidString(text) })
	}
	return command{kindAcquire, body}.checked(valid(r.Name, r.ReentryKey, r.Label, r.RequestId) && valid(r.ExtraNames...))
}

// withWait overrides wait_ms: of a field that comes twice, the later counts.
func (c command) withWait(ms int32) command {
	const fieldWait = 2 // in AcquireRequest and GetOrLoadRequest alike
	body := appendTag(slices.Clip(c.body), fieldWait, protowire.VarintType)
	return command{c.kind, protowire.AppendVarint(body, uint64(ms))}
}

func releasing(token []byte, keepMs int32) command {
	if len(token) == 0 && keepMs == 0 {
		return command{kind: kindRelease}
	}
	release, _ := encode(kindRelease, &pb.ReleaseRequest{Token: string(token), KeepMs: keepMs})
	return release
}

// appendTag is for field numbers below 16.
func appendTag(message []byte, number int, wireType protowire.Type) []byte {
	return append(message, byte(number)<<3|byte(wireType))
}

func appendCommand(request []byte, id int64, c command) []byte {
	size := 2 + protowire.SizeVarint(uint64(id)) + protowire.SizeBytes(len(c.body))
	request = protowire.AppendVarint(appendTag(request, fieldItems, protowire.BytesType), uint64(size))
	request = protowire.AppendVarint(appendTag(request, fieldID, protowire.VarintType), uint64(id))
	return protowire.AppendBytes(appendTag(request, int(c.kind), protowire.BytesType), c.body)
}

// seal adds what a request has besides its commands.
func seal(request []byte, ms int64) []byte {
	request = append(appendTag(request, fieldTakesRepeats, protowire.VarintType), 1)
	return protowire.AppendVarint(appendTag(request, fieldClock, protowire.VarintType), uint64(ms))
}

type field struct {
	number  protowire.Number
	integer int64
	bytes   []byte
}

// fields walks a message. It is the field that next has read.
type fields struct {
	field
	rest []byte
}

// next is false at the end, and at a malformed field.
func (f *fields) next() bool {
	rest := f.rest
	if len(rest) < 2 {
		return false
	}
	// Most fields have a tag of one byte, and a length or a value of one.
	if tag, small := rest[0], int(rest[1]); tag < 0x80 && small < 0x80 {
		f.number = protowire.Number(tag >> 3)
		if wireType := protowire.Type(tag & 7); wireType == protowire.VarintType {
			f.integer, f.bytes, f.rest = int64(small), nil, rest[2:]
			return true
		} else if wireType == protowire.BytesType && 2+small <= len(rest) {
			f.integer, f.bytes, f.rest = 0, rest[2:2+small], rest[2+small:]
			return true
		}
	}
	number, wireType, tagSize := protowire.ConsumeTag(f.rest)
	if tagSize < 0 {
		return false
	}
	value, size := f.rest[tagSize:], 0
	f.field = field{number: number}
	switch wireType {
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(value)
	case protowire.VarintType:
		var unsigned uint64
		unsigned, size = protowire.ConsumeVarint(value)
		f.integer = int64(unsigned)
	default:
		size = protowire.ConsumeFieldValue(number, wireType, value)
	}
	if size < 0 {
		return false
	}
	f.rest = value[size:]
	return true
}

// integer is the value of a field, which a broker sends at most once.
func integer(message []byte, number protowire.Number) int64 {
	for f := (fields{rest: message}); f.next(); {
		if f.number == number {
			return f.integer
		}
	}
	return 0
}

func readEvent(message []byte) (id int64, kind field) {
	for f := (fields{rest: message}); f.next(); {
		if f.number == fieldID {
			id = f.integer
		} else {
			kind = f.field
		}
	}
	return id, kind
}

type grant struct {
	token          []byte // within the message
	fence, validMs int64
	fences         map[string]int64
}

func readGrant(message []byte) (g grant) {
	for f := (fields{rest: message}); f.next(); {
		switch {
		case f.number == 1:
			g.token = f.bytes
		case f.number == 2:
			g.fence = f.integer
		case f.number == 3:
			g.validMs = f.integer
		case f.number == 5 && g.fences == nil:
			g.fences = decode(message, &pb.Grant{}).ExtraFences
		}
	}
	return g
}

// decode leaves a malformed message empty, which reads as expired or not held.
func decode[M proto.Message](body []byte, into M) M {
	if proto.Unmarshal(body, into) != nil {
		proto.Reset(into)
	}
	return into
}

// rawCodec sends a copy of each encoded message, and lends each that it receives to a function.
type rawCodec struct{}

func (rawCodec) Name() string { return "proto" }

func (rawCodec) Marshal(v any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(v.([]byte), mem.DefaultBufferPool())}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, v any) error {
	message := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer message.Free()
	v.(func([]byte))(message.ReadOnlyData())
	return nil
}
