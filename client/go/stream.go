package lockbroker

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"google.golang.org/grpc"

	pb "lockbroker/lockbrokerv1"
)

const (
	firstBackoff = 50 * time.Millisecond
	lastBackoff  = time.Second
	maxBatch     = 4096
	mostKept     = 64 << 10 // bytes of a buffer that is used again
	// So many commands go at once, for the broker to work on while the other callers run.
	eagerBatch = 128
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
	stream, err := broker.Session(ctx, grpc.ForceCodecV2(sessionCodec{}))
	if err != nil {
		return err
	}
	s.resume()
	written := make(chan struct{})
	go func() {
		defer close(written)
		s.write(ctx, stream)
	}()
	for response := new(pb.SessionResponse); ; response.ResetVT() {
		if err := stream.RecvMsg(response); err != nil {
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
	for _, c := range slices.SortedFunc(maps.Values(s.calls), func(a, b *call) int { return cmp.Compare(a.id, b.id) }) {
		if c.state == asking {
			s.send(c, c.repeat(now))
		} else if c.state == owed {
			s.send(c, c.release(c.token))
		}
	}
	s.signal()
}

// write sends all that is pending as one request, and the clock while any call is open.
// If a write fails, the reader learns why.
func (s *session) write(ctx context.Context, stream pb.Broker_SessionClient) {
	ticker := time.NewTicker(heartbeat)
	defer ticker.Stop()
	var requests [][]byte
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
		requests, s.outbox, s.queued = s.outbox, requests[:0], 0
		if beat && len(requests) == 0 && len(s.calls) > 0 {
			requests = append(requests, nil)
		}
		closed := s.closed
		s.mu.Unlock()

		for index, request := range requests {
			if stream.SendMsg(merge(request, &pb.SessionRequest{ClientTimeMs: s.now().Milliseconds(), TakesRepeats: true})) != nil {
				return
			}
			requests[index] = nil
			if index == 0 && cap(request) <= mostKept {
				requests[index] = request[:0]
			}
		}
		if closed {
			_ = stream.CloseSend()
			return
		}
	}
}
