// Package lockbroker takes distributed locks through a lockbroker daemon.
//
//	hold, err := client.Lock(ctx, "lock:inventory:item_5001", lockbroker.Wait(3*time.Second))
//	if err != nil {
//		return err
//	}
//	defer hold.Unlock()
//	return deduct(hold.Context(), hold.Fence())
package lockbroker

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/keepalive"

	pb "lockbroker/lockbrokerv1"
)

// A fixed window spares every response the ping with which gRPC would size it.
const flowWindow = 8 << 20

const longestName = 64 // bytes, of the program and of the host

// Config sets up a client. An empty field takes its environment variable, if it has one.
type Config struct {
	Address string // LOCKBROKER_ADDRESS: host:port or unix:/path; by default 127.0.0.1:7379
	Token   string // LOCKBROKER_TOKEN
	// TLS is made from the PEM files LOCKBROKER_CA, LOCKBROKER_CERT and LOCKBROKER_KEY, and is
	// off without them. Brokers use no TLS on unix sockets.
	TLS *tls.Config
	// Logger is warned of each lost hold, each unconfirmed release and each loaded value that could
	// not be sent. The default is slog's.
	Logger *slog.Logger
	// Sticky is the default for the option [Sticky]. It never applies to elections.
	Sticky bool
	// OnEvent is told of each grant, refusal, release and loss, with the context given to Lock, which
	// may have ended. It runs inside Lock and Unlock, and for a loss on a goroutine of its own.
	// A panic in it is logged, and harms nothing.
	OnEvent func(context.Context, Event)
}

// A Client carries any number of holds on one stream. Share one among all goroutines.
type Client struct {
	conn    *grpc.ClientConn // for all calls but the session's
	beacon  beacon
	broker  pb.BrokerClient
	session *session
	sticky  bool
	onEvent func(context.Context, Event)
	loaders atomic.Int32 // how many are running
}

// New makes a client. It connects when it is first used, and again whenever it needs to.
func New(config Config) (*Client, error) {
	address := cmp.Or(config.Address, os.Getenv("LOCKBROKER_ADDRESS"), "127.0.0.1:7379")
	security, err := transportSecurity(address, config.TLS)
	if err != nil {
		return nil, fmt.Errorf("lockbroker: %w", err)
	}
	beacon, metadata := startBeacon(), callMetadata{}
	if beacon.proof != "" {
		metadata["lockbroker-proof"] = beacon.proof
	}
	if token := cmp.Or(config.Token, os.Getenv("LOCKBROKER_TOKEN")); token != "" {
		metadata["authorization"] = "Bearer " + token
	}
	options := []grpc.DialOption{
		grpc.WithPerRPCCredentials(metadata),
		grpc.WithTransportCredentials(security),
		grpc.WithInitialWindowSize(flowWindow),
		grpc.WithInitialConnWindowSize(flowWindow),
		grpc.WithDisableServiceConfig(),
		grpc.WithKeepaliveParams(keepalive.ClientParameters{Time: 10 * time.Second, Timeout: 20 * time.Second}),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstPause, Multiplier: 2, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 20 * time.Second,
		}),
	}
	dial := func() (*grpc.ClientConn, error) { return grpc.NewClient(address, options...) }
	conn, err := dial()
	if err != nil {
		beacon.close()
		return nil, fmt.Errorf("lockbroker: address %q: %w", address, err)
	}
	session := newSession(config.Logger)
	go session.link.run(dial, thisProcess())
	return &Client{
		conn: conn, beacon: beacon, broker: pb.NewBrokerClient(conn), session: session,
		sticky: config.Sticky, onEvent: config.OnEvent,
	}, nil
}

func thisProcess() *pb.Owner {
	program, _ := os.Executable() // an owner is still of use without these
	host, _ := os.Hostname()
	return &pb.Owner{
		Program: abridged(filepath.Base(program), longestName), Host: abridged(host, longestName), Pid: int64(os.Getpid()),
	}
}

// Broker is the generated stub, with this client's address and credentials.
func (c *Client) Broker() pb.BrokerClient { return c.broker }

// Close releases every hold and fails every pending call with [ErrClosed].
func (c *Client) Close() error {
	c.session.close()
	c.beacon.close()
	return c.conn.Close()
}

func transportSecurity(address string, config *tls.Config) (credentials.TransportCredentials, error) {
	ca, cert, key := os.Getenv("LOCKBROKER_CA"), os.Getenv("LOCKBROKER_CERT"), os.Getenv("LOCKBROKER_KEY")
	if strings.HasPrefix(address, "unix:") || config == nil && ca+cert+key == "" {
		return insecure.NewCredentials(), nil
	}
	if config != nil {
		return credentials.NewTLS(config), nil
	}
	config = &tls.Config{}
	if ca != "" {
		pem, err := os.ReadFile(ca)
		if err != nil {
			return nil, fmt.Errorf("LOCKBROKER_CA: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("LOCKBROKER_CA: %s holds no PEM certificate", ca)
		}
	}
	if cert+key != "" {
		pair, err := tls.LoadX509KeyPair(cert, key)
		if err != nil {
			return nil, fmt.Errorf("LOCKBROKER_CERT and LOCKBROKER_KEY: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return credentials.NewTLS(config), nil
}

// callMetadata goes with every call.
type callMetadata map[string]string

func (m callMetadata) GetRequestMetadata(context.Context, ...string) (map[string]string, error) {
	return m, nil
}

// A sidecar on loopback may have a token and no TLS.
func (callMetadata) RequireTransportSecurity() bool { return false }
