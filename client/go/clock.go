package lockbroker

import (
	"sync"
	"sync/atomic"
	"time"
)

// A clock counts the time that the host was suspended, which Go's monotonic clock leaves out.
//
// Reading the system's uptime takes a system call. A suspension also moves the wall clock against
// the monotonic one, so the uptime is read only when that has happened. Setting the wall clock
// therefore costs one reading, and changes nothing.
type clock struct {
	start  time.Time
	uptime func() time.Duration

	mu         sync.Mutex   // for writing the rest
	wallLead   atomic.Int64 // of the wall clock over the time since start, when last compared
	uptimeLead atomic.Int64 // the same, of the uptime
}

func newClock() *clock { return &clock{start: time.Now(), uptime: uptime} }

// now is in milliseconds. It is never 0, and never goes back.
func (c *clock) now() int64 {
	wall := time.Now()
	awake := wall.Sub(c.start)
	if lead := wall.UnixNano() - int64(awake); time.Duration(lead-c.wallLead.Load()).Abs() > time.Millisecond {
		c.compare(lead)
	}
	return 1 + (awake + time.Duration(c.uptimeLead.Load())).Milliseconds()
}

func (c *clock) compare(wallLead int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for {
		awake := time.Since(c.start)
		lead := c.uptime() - awake
		if time.Since(c.start)-awake < time.Millisecond { // or a pause would count twice
			c.uptimeLead.Store(max(c.uptimeLead.Load(), int64(lead)))
			c.wallLead.Store(wallLead)
			return
		}
	}
}
