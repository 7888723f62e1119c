//go:build !linux && !darwin

package lockbroker

import "time"

// uptime has no source here, which leaves the clock to Go's monotonic one.
func uptime() time.Duration { return 0 }
