//go:build linux || darwin

package lockbroker

import (
	"time"

	"golang.org/x/sys/unix"
)

// uptime goes on while the host is suspended.
func uptime() time.Duration {
	var reading unix.Timespec
	_ = unix.ClockGettime(uptimeClock, &reading) // fails only for a clock that does not exist
	return time.Duration(reading.Nano())
}
