package lockbroker

import (
	"encoding/binary"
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
	valid := true
	text := func(number int, value string) {
		valid = valid && utf8.ValidString(value)
		body = append(binary.AppendUvarint(appendTag(body, number, protowire.BytesType), uint64(len(value))), value...)
	}
	optional := func(number int, value string) {
		if value != "" {
			text(number, value)
		}
	}
	integer := func(number int, value int32) {
		if value != 0 {
			body = binary.AppendUvarint(appendTag(body, number, protowire.VarintType), uint64(value))
		}
	}
	text(1, r.Name)
	integer(2, r.WaitMs)
	integer(3, r.LeaseMs)
	integer(4, int32(r.Mode))
	integer(5, r.Capacity)
	integer(6, r.Permits)
	optional(7, r.ReentryKey)
	optional(8, r.Label)
	for _, name := range r.ExtraNames {
		text(9, name)
	}
	integer(10, r.MaxHoldMs)
	optional(11, r.RequestId)
	return command{kindAcquire, body}.checked(valid)
}

// withWait overrides wait_ms: of a field that comes twice, the later counts.
func (c command) withWait(ms int32) command {
	const fieldWait = 2 // in AcquireRequest and GetOrLoadRequest alike
	body := appendTag(slices.Clip(c.body), fieldWait, protowire.VarintType)
	return command{c.kind, binary.AppendUvarint(body, uint64(ms))}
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
	request = binary.AppendUvarint(appendTag(request, fieldItems, protowire.BytesType), uint64(size))
	request = binary.AppendUvarint(appendTag(request, fieldID, protowire.VarintType), uint64(id))
	return protowire.AppendBytes(appendTag(request, int(c.kind), protowire.BytesType), c.body)
}

// seal adds what a request has besides its commands.
func seal(request []byte, ms int64) []byte {
	request = append(appendTag(request, fieldTakesRepeats, protowire.VarintType), 1)
	return binary.AppendUvarint(appendTag(request, fieldClock, protowire.VarintType), uint64(ms))
}

// cut splits off a message's first field, whose value is an integer or a body.
// The number is 0 at the end, and at a malformed field.
func cut(message []byte) (number protowire.Number, integer int64, body, rest []byte) {
	tag, size := binary.Uvarint(message)
	if size <= 0 {
		return 0, 0, nil, nil
	}
	number, wireType := protowire.DecodeTag(tag)
	rest = message[size:]
	value, size := binary.Uvarint(rest)
	switch {
	case wireType == protowire.VarintType && size > 0:
		return number, int64(value), nil, rest[size:]
	case wireType == protowire.BytesType && size > 0 && value <= uint64(len(rest)-size):
		return number, 0, rest[size:][:value], rest[size:][value:]
	}
	if size = protowire.ConsumeFieldValue(number, wireType, rest); size < 0 {
		return 0, 0, nil, nil
	}
	return number, 0, nil, rest[size:]
}

// integer is the value of a field, which a broker sends at most once.
func integer(message []byte, wanted protowire.Number) int64 {
	for len(message) > 0 {
		number, value, _, rest := cut(message)
		if number == wanted {
			return value
		}
		message = rest
	}
	return 0
}

func readEvent(message []byte) (id int64, kind protowire.Number, event []byte) {
	for len(message) > 0 {
		number, value, body, rest := cut(message)
		if message = rest; number == fieldID {
			id = value
		} else {
			kind, event = number, body
		}
	}
	return id, kind, event
}

// readGrant's token is within the message.
func readGrant(grant []byte) (token []byte, fence, validMs int64, fences map[string]int64) {
	for message := grant; len(message) > 0; {
		number, value, body, rest := cut(message)
		switch message = rest; {
		case number == 1:
			token = body
		case number == 2:
			fence = value
		case number == 3:
			validMs = value
		case number == 5 && fences == nil:
			fences = decode(grant, &pb.Grant{}).ExtraFences
		}
	}
	return token, fence, validMs, fences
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
