package lockbroker

import (
	"context"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"

	pb "lockbroker/lockbrokerv1"
)

const (
	firstPause, lastPause = 50 * time.Millisecond, 250 * time.Millisecond
	mostUnanswered        = 3        // heartbeats
	mostKept              = 64 << 10 // bytes of a buffer that is used again
	// So many commands go at once, for the broker to work on while the other callers run.
	eagerBatch = 128
)

// A link carries a session's commands on one stream after another.
type link struct {
	session *session
	key     []byte
	wake    chan struct{} // tells the writer, or run, that there is work
	done    chan struct{} // closed when the last stream has ended
	waking  atomic.Int32  // callers that have been answered, and have not yet run

	// session.mu guards these.
	stream
	silent bool // a stream was given up for its silence, and the link has sought a welcome ever since
}

// A stream is all that a link forgets at a break.
type stream struct {
	cancel     context.CancelCauseFunc
	welcome    *pb.Welcome
	unanswered int
	ready      [][]byte // encoded requests
	filling    []byte   // the one that follows them,
	count      int32    // and its commands
	part       pb.SessionRequest
}

func newLink(s *session) *link {
	return &link{session: s, key: secret(), wake: make(chan struct{}, 1), done: make(chan struct{})}
}

// run keeps a stream open whenever there are commands, until the session is closed.
func (l *link) run(dial func() (*grpc.ClientConn, error), owner *pb.Owner) {
	defer close(l.done)
	s := l.session
	greeting := &pb.SessionCommand{Kind: &pb.SessionCommand_Greeting{Greeting: &pb.Greeting{SessionKey: l.key, Owner: owner}}}
	for pause := time.Duration(0); ; time.Sleep(pause) {
		s.mu.Lock()
		for len(s.commands) == 0 {
			l.silent = false
			closed := s.closed
			s.mu.Unlock()
			if closed {
				return
			}
			<-l.wake
			s.mu.Lock()
		}
		ctx, cancel := context.WithCancelCause(context.Background())
		l.cancel, l.ready = cancel, [][]byte{merge(nil, &pb.SessionRequest{Commands: []*pb.SessionCommand{greeting}})}
		s.restartHeartbeat()
		s.mu.Unlock()

		cancel(l.serve(ctx, dial)) // an earlier cause stands

		s.mu.Lock()
		if l.welcome != nil {
			pause = 0
		} else {
			pause = min(max(2*pause, firstPause), lastPause)
			s.onNoWelcome(streamError(context.Cause(ctx)))
		}
		l.stream = stream{}
		s.unlock()
	}
}

// serve opens a stream on a new connection, and reads it to its end.
func (l *link) serve(ctx context.Context, dial func() (*grpc.ClientConn, error)) error {
	conn, err := dial()
	if err != nil {
		return err
	}
	defer conn.Close()
	call, err := pb.NewBrokerClient(conn).Session(ctx, grpc.ForceCodecV2(sessionCodec{}))
	if err != nil {
		return err
	}
	ended := make(chan struct{})
	go l.write(call, ended)
	defer func() { conn.Close(); ended <- struct{}{} }()
	for response := new(pb.SessionResponse); ; response.ResetVT() {
		if err := call.RecvMsg(response); err != nil {
			return err
		}
		l.receive(response)
	}
}

func (l *link) receive(response *pb.SessionResponse) {
	s := l.session
	s.mu.Lock()
	defer s.unlock()
	l.unanswered = 0
	now := s.now()
	for _, event := range response.Events {
		if event.Id != 0 {
			s.onEvent(event, response.ClientTimeMs, now)
		} else if welcome := event.GetWelcome(); welcome != nil {
			l.welcome, l.silent = welcome, false
			s.onWelcome(welcome)
		} else if event.GetFailed() != nil {
			l.cancel(errOldBroker)
		}
	}
}

// write sends all that is pending, until it has received from ended. If a write fails, the reader learns why.
func (l *link) write(call pb.Broker_SessionClient, ended <-chan struct{}) {
	s := l.session
	var requests [][]byte
	var spare []byte
	for {
		s.mu.Lock()
		requests, l.ready = l.ready, requests[:0]
		if l.count > 0 {
			requests = append(requests, l.filling)
			l.filling, spare, l.count = spare[:0], l.filling, 0
		}
		last := s.closed && len(s.commands) == 0
		s.mu.Unlock()

		for _, request := range requests {
			_ = call.SendMsg(merge(request, &pb.SessionRequest{ClientTimeMs: s.now(), TakesRepeats: true}))
		}
		clear(requests)
		if cap(spare) > mostKept {
			spare = nil
		}
		if last {
			_ = call.CloseSend()
			<-ended
			return
		}
		select {
		case <-l.wake:
		case <-ended:
			return
		}
	}
}

// flush is for a caller that has been woken. The last to run has the writer send for them all.
func (l *link) flush() {
	if l.waking.Add(-1) == 0 {
		l.session.mu.Lock()
		defer l.session.mu.Unlock()
		if l.count > 0 {
			l.signal()
		}
	}
}

func (l *link) signal() {
	select {
	case l.wake <- struct{}{}:
	default:
	}
}

// The methods below need session.mu.

// send does nothing before the welcome, which sends all that is in the table.
func (l *link) send(message *pb.SessionCommand) (queued bool) {
	if l.welcome == nil {
		l.signal()
		return false
	}
	l.part.Commands = append(l.part.Commands[:0], message)
	before := len(l.filling)
	l.filling = merge(l.filling, &l.part)
	l.count++
	if before > 0 && (l.count > l.welcome.MaxCommands || len(l.filling)+clockBytes > int(l.welcome.MaxRequestBytes)) {
		l.ready, l.filling, l.count = append(l.ready, l.filling[:before:before]), l.filling[before:], 1
	}
	if l.waking.Load() == 0 || l.count == eagerBatch {
		l.signal()
	}
	return true
}

func (l *link) beat() {
	if l.cancel == nil {
		return
	}
	if l.unanswered++; l.unanswered > mostUnanswered {
		l.silent = true
		l.cancel(errNoAnswer)
	} else if l.welcome != nil {
		l.ready = append(l.ready, nil)
		l.signal()
	}
}

// closeIfIdle ends the stream of a closed session that has nothing left: if it was welcomed, by a half-close.
func (l *link) closeIfIdle() {
	if l.session.closed && len(l.session.commands) == 0 {
		l.signal()
		if l.cancel != nil && l.welcome == nil {
			l.cancel(ErrClosed)
		}
	}
}
