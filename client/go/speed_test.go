package lockbroker_test

import (
	"context"
	"fmt"
	"runtime"
	"sync/atomic"
	"testing"
)

// It shows what a cycle allocates. For rates, see tests/bench.
func BenchmarkLockAndUnlockBy256Callers(b *testing.B) {
	client, prefix := connect(b)
	var callers atomic.Int32
	b.ReportAllocs()
	b.SetParallelism(max(256/runtime.GOMAXPROCS(0), 1))
	b.RunParallel(func(cycles *testing.PB) {
		name := fmt.Sprint(prefix, callers.Add(1))
		for cycles.Next() {
			hold, err := client.Lock(context.Background(), name)
			if err == nil {
				err = hold.Unlock()
			}
			if err != nil {
				b.Error(err)
				return
			}
		}
	})
}
