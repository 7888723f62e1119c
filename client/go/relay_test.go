package lockbroker

import (
	"slices"
	"testing"
	"time"
)

func TestRelayWakesOneAtATimeUntilItFallsBehind(t *testing.T) {
	var r relay
	calls := make([]*call, 5)
	for index := range calls {
		calls[index] = newCall(&Hold{})
		r.add(calls[index])
	}
	expectWoken := func(want ...int) {
		t.Helper()
		var woken []int
		for index, c := range calls {
			if len(c.answered) > 0 {
				<-c.answered
				woken = append(woken, index)
			}
		}
		if !slices.Equal(woken, want) {
			t.Fatalf("woke %v, want %v", woken, want)
		}
	}

	r.start(0)
	expectWoken(0)
	calls[0].passOn(time.Microsecond)
	expectWoken(1)
	calls[1].passOn(time.Millisecond)
	expectWoken(2, 3, 4)
	if slices.ContainsFunc(calls, func(c *call) bool { return c.next != nil }) {
		t.Error("a caller would wake another a second time")
	}
}
