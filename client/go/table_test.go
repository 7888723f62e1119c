package lockbroker

import (
	"maps"
	"math/rand/v2"
	"testing"
)

func TestTableAgreesWithAMap(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	calls, want := table{lapped: map[int64]*call{}}, map[int64]*call{}
	for id := int64(1); id < 20_000; id++ {
		want[id] = &call{id: id}
		calls.add(want[id])
		other := id - random.Int64N(1<<random.IntN(13))
		if found := calls.find(other); found != want[other] {
			t.Fatalf("call %d is %v, want %v", other, found, want[other])
		} else if found != nil {
			calls.remove(found)
			delete(want, other)
		}
	}
	if calls.count != len(want) || len(calls.lapped) == 0 {
		t.Fatalf("%d calls with %d lapped, want %d with some", calls.count, len(calls.lapped), len(want))
	}
	listed := map[int64]*call{}
	for c := range calls.all() {
		listed[c.id] = c
		calls.remove(c)
	}
	if !maps.Equal(listed, want) || calls.count != 0 {
		t.Errorf("listed %d calls and left %d, want %d and none", len(listed), calls.count, len(want))
	}
}
