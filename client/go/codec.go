package lockbroker

import (
	"slices"
	"strings"
	"unicode/utf8"

	"google.golang.org/grpc/mem"

	pb "lockbroker/lockbrokerv1"
)

const (
	maxCommandBytes = 4<<20 - 64<<10 // what fits in a request, with room for the token that a resend adds
	clockBytes      = 16             // what a request has besides its commands
)

// sendable refuses a command that would break the stream for all callers. The texts are its strings.
func sendable(message *pb.SessionCommand, texts ...string) error {
	if message.SizeVT() > maxCommandBytes {
		return errTooLarge
	}
	for _, text := range texts {
		if !utf8.ValidString(text) {
			return errNotUTF8
		}
	}
	return nil
}

// abridged makes text that was not written for the broker sendable, in at most so many bytes.
func abridged(text string, bytes int) string {
	return strings.ToValidUTF8(text[:min(len(text), bytes)], "?")
}

// merge adds part to an encoded request. Protobuf reads messages that follow each other as one.
func merge(request []byte, part *pb.SessionRequest) []byte {
	start, size := len(request), part.SizeVT()
	request = slices.Grow(request, size)[:start+size]
	_, _ = part.MarshalToSizedBufferVT(request[start:]) // fails only for types that this API lacks
	return request
}

// sessionCodec sends a copy of each encoded request, and reads responses with vtprotobuf's code.
type sessionCodec struct{}

func (sessionCodec) Name() string { return "proto" }

func (sessionCodec) Marshal(request any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(request.([]byte), mem.DefaultBufferPool())}, nil
}

func (sessionCodec) Unmarshal(data mem.BufferSlice, response any) error {
	message := data.MaterializeToBuffer(mem.DefaultBufferPool())
	defer message.Free()
	return response.(*pb.SessionResponse).UnmarshalVT(message.ReadOnlyData())
}
