package lockbroker

import (
	"context"
	"maps"
	"runtime"
	"slices"
	"time"

	pb "lockbroker/lockbrokerv1"
)

const (
	firstBackoff    = 50 * time.Millisecond
	lastBackoff     = time.Second
	maxRequestBytes = 4<<20 - 64
	maxBatch        = 4096
)

// run keeps a stream open whenever there are calls, until the session closes.
func (s *session) run(ctx context.Context, broker pb.BrokerClient) {
	defer close(s.done)
	defer s.abort()
	for backoff := firstBackoff; ; {
		s.mu.Lock()
		idle, closed := len(s.calls) == 0, s.closed
		s.mu.Unlock()
		if idle && closed {
			return
		} else if idle {
			<-s.wake
			continue
		}

		opened := s.now()
		why := streamError(s.serve(ctx, broker))
		s.mu.Lock()
		s.onStreamEnd(why)
		closed = s.closed
		s.mu.Unlock()
		if closed {
			return
		}
		if s.now()-opened > lastBackoff {
			backoff = firstBackoff
		}
		time.Sleep(backoff)
		backoff = min(2*backoff, lastBackoff)
	}
}

// serve opens a stream and reads it to its end.
func (s *session) serve(ctx context.Context, broker pb.BrokerClient) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	stream, err := broker.Session(ctx)
	if err != nil {
		return err
	}
	s.resume()
	written := make(chan struct{})
	go func() {
		defer close(written)
		s.write(ctx, stream)
	}()
	for {
		response, err := stream.Recv()
		if err != nil {
			cancel()
			<-written
			return err
		}
		s.onResponse(response)
	}
}

// resume queues, in their first order, the commands that no stream has answered.
func (s *session) resume() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.connected = true
	now := s.now()
	for _, id := range slices.Sorted(maps.Keys(s.calls)) {
		if c := s.calls[id]; c.state == asking {
			s.send(c.repeat(now))
		} else if c.state == owed {
			s.send(c.release(c.grant.Token))
		}
	}
	s.signal()
}

// write sends all that is pending as one request, and the clock while any call is open.
// If a write fails, the reader learns why.
func (s *session) write(ctx context.Context, stream pb.Broker_SessionClient) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var commands []*pb.SessionCommand
	for {
		beat := false
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			beat = true
		case <-s.wake:
		}

		s.mu.Lock()
		if len(s.outbox) < len(s.calls) { // others may be about to add theirs
			s.mu.Unlock()
			runtime.Gosched()
			s.mu.Lock()
		}
		commands, s.outbox = s.outbox, commands[:0]
		beat = beat && len(s.calls) > 0
		closed := s.closed
		s.mu.Unlock()

		for rest := commands; len(rest) > 0 || beat; beat = false {
			n := batchLength(rest)
			if stream.Send(&pb.SessionRequest{Commands: rest[:n], ClientTimeMs: s.now().Milliseconds()}) != nil {
				return
			}
			rest = rest[n:]
		}
		clear(commands)
		if closed {
			_ = stream.CloseSend()
			return
		}
	}
}

func batchLength(commands []*pb.SessionCommand) int {
	total := 0
	for i, command := range commands {
		size, _ := measure(command) // checked when it was queued
		if total += size; total > maxRequestBytes || i == maxBatch {
			return i
		}
	}
	return len(commands)
}
