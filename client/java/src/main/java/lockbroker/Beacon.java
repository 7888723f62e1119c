package lockbroker;

import io.grpc.Metadata;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.charset.StandardCharsets;
import java.util.UUID;
import java.util.concurrent.Executor;
import java.util.concurrent.locks.LockSupport;

/** A loopback port that closes with the process, which proves to a broker here that it is dead. */
final class Beacon {
  private static final Metadata.Key<String> PROOF =
      Metadata.Key.of("lockbroker-proof", Metadata.ASCII_STRING_MARSHALLER);
  private static final long PAUSE_NS = 50_000_000;

  private final String nonce = UUID.randomUUID().toString().replace("-", "");
  private final Executor threads;
  private volatile ServerSocket port;

  Beacon(Executor threads) {
    this.threads = threads;
  }

  /** A call's metadata. It is empty if the port cannot be opened: then locks only run out. */
  Metadata proof() {
    Metadata headers = new Metadata();
    try {
      if (port == null) {
        port = new ServerSocket(0, 0, InetAddress.getByName("127.0.0.1"));
        threads.execute(this::answer);
      }
      headers.put(PROOF, port.getLocalPort() + ":" + nonce);
    } catch (IOException ignored) {
      // The next stream tries again.
    }
    return headers;
  }

  /** Frees the client's locks, so no hold may be valid any more. */
  void close() {
    try {
      if (port != null) {
        port.close();
      }
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
  }

  private void answer() {
    while (!port.isClosed()) {
      try (Socket caller = port.accept()) {
        caller.getOutputStream().write(nonce.getBytes(StandardCharsets.US_ASCII));
      } catch (IOException e) {
        LockSupport.parkNanos(PAUSE_NS); // the process may be out of file descriptors
      }
    }
  }
}
