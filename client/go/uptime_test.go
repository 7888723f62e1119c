//go:build linux || darwin

package lockbroker

import (
	"testing"
	"time"
)

func TestUptimeGoesOnWithTheMonotonicClock(t *testing.T) {
	before := uptime()
	time.Sleep(5 * time.Millisecond)
	if passed := uptime() - before; passed < 4*time.Millisecond || passed > time.Hour {
		t.Errorf("%v passed", passed)
	}
}
