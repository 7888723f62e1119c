package lockbroker

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"time"
)

// A beacon is a loopback port that answers with a nonce. Once it refuses connections, a broker on
// this host knows that the client is dead, and frees its locks.
type beacon struct {
	listener net.Listener
	proof    string // for the metadata lockbroker-proof; empty if no port could be opened
}

func startBeacon() beacon {
	listener, err := net.Listen("tcp4", "127.0.0.1:0")
	if err != nil {
		return beacon{}
	}
	nonce := fmt.Sprintf("%x", secret())
	go func() {
		for {
			if connection, err := listener.Accept(); err == nil {
				_, _ = io.WriteString(connection, nonce)
				connection.Close()
			} else if errors.Is(err, net.ErrClosed) {
				return
			} else {
				time.Sleep(lastPause) // out of descriptors, say: the port must stay open all the same
			}
		}
	}()
	return beacon{listener, fmt.Sprintf("%d:%s", listener.Addr().(*net.TCPAddr).Port, nonce)}
}

func (b beacon) close() {
	if b.listener != nil {
		b.listener.Close()
	}
}

func secret() []byte {
	bytes := make([]byte, 16)
	if _, err := rand.Read(bytes); err != nil {
		panic(err) // as rand.Read itself does from Go 1.24
	}
	return bytes
}
