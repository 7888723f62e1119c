package lockbroker

import (
	"slices"
	"testing"
	"time"
)

func TestRelayWakesOneAtATimeUntilItFallsBehind(t *testing.T) {
	var r relay
	calls := make([]*waiter, 2*relayStride+3)
	for index := range calls {
		calls[index] = &newCommand(&Hold{}).waiter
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

	r.start()
	expectWoken(0)
	for index := range 2*relayStride - 1 {
		calls[index].passOn(func() time.Duration { return 0 })
		expectWoken(index + 1)
	}
	calls[2*relayStride-1].passOn(func() time.Duration { return relayTime() + time.Millisecond })
	expectWoken(2*relayStride, 2*relayStride+1, 2*relayStride+2)
	if slices.ContainsFunc(calls, func(c *waiter) bool { return c.next != nil }) {
		t.Error("a caller would wake another a second time")
	}
}
