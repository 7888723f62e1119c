package lockbroker

import (
	"maps"
	"testing"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	pb "lockbroker/lockbrokerv1"
)

// It goes by the descriptor, so that a field added to the API cannot be forgotten.
func TestAcquiringWritesEveryField(t *testing.T) {
	request := &pb.AcquireRequest{}
	message := request.ProtoReflect()
	for index := range message.Descriptor().Fields().Len() {
		field := message.Descriptor().Fields().Get(index)
		switch name := protoreflect.ValueOfString("é" + string(field.Name())); {
		case field.IsList():
			message.Mutable(field).List().Append(name)
			message.Mutable(field).List().Append(protoreflect.ValueOfString(""))
		case field.Kind() == protoreflect.StringKind:
			message.Set(field, name)
		case field.Kind() == protoreflect.EnumKind:
			message.Set(field, protoreflect.ValueOfEnum(2))
		default:
			message.Set(field, protoreflect.ValueOfInt32(int32(100*index-150)))
		}
	}
	acquire, err := acquiring(request, nil)
	if read := decode(acquire.body, &pb.AcquireRequest{}); err != nil || !proto.Equal(read, request) {
		t.Errorf("wrote %v (%v), want %v", read, err, request)
	}
}

func TestReadGrantAgreesWithTheGeneratedCode(t *testing.T) {
	want := &pb.Grant{Token: "t", Fence: 1 << 52, ValidMs: 9000, WaitedMs: 7, ExtraFences: map[string]int64{"a": 1, "b": 2}}
	message, _ := proto.Marshal(want)
	token, fence, validMs, fences := readGrant(message)
	if string(token) != want.Token || fence != want.Fence || validMs != int64(want.ValidMs) ||
		!maps.Equal(fences, want.ExtraFences) {
		t.Errorf("read %q %v %v %v, want %v", token, fence, validMs, fences, want)
	}
}
