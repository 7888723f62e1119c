package lockbroker;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Metadata;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.netty.channel.ChannelOption;
import io.grpc.netty.shaded.io.netty.channel.EventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.nio.NioEventLoopGroup;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioDomainSocketChannel;
import io.grpc.netty.shaded.io.netty.channel.socket.nio.NioSocketChannel;
import io.grpc.stub.MetadataUtils;
import java.io.File;
import java.io.IOException;
import java.io.UncheckedIOException;
import java.net.UnixDomainSocketAddress;
import java.util.concurrent.ThreadFactory;
import java.util.concurrent.TimeUnit;
import java.util.function.Consumer;

/** Sets up a client. What is not set here comes from the environment. */
public final class ClientBuilder {
  /** A fixed window spares every response the ping with which gRPC would size it. */
  private static final int FLOW_WINDOW = 8 << 20;

  boolean sticky;
  String program = Identity.program();
  Consumer<LockEvent> hook;
  private String address = environment("LOCKBROKER_ADDRESS", "127.0.0.1:7379");
  private String token = environment("LOCKBROKER_TOKEN", "");
  private ChannelCredentials tls;

  ClientBuilder() {}

  /** {@code host:port} or {@code unix:/path}, in place of LOCKBROKER_ADDRESS. */
  public ClientBuilder address(String address) {
    this.address = address;
    return this;
  }

  /** In place of LOCKBROKER_TOKEN. */
  public ClientBuilder token(String token) {
    this.token = token;
    return this;
  }

  /** In place of LOCKBROKER_CA, _CERT and _KEY. Brokers use no TLS on unix sockets. */
  public ClientBuilder tls(ChannelCredentials tls) {
    this.tls = tls;
    return this;
  }

  /**
   * Makes locks {@linkplain LockOptions#sticky() sticky} unless they say otherwise. It never
   * applies to {@link LockClient#getFairLock} or to elections.
   */
  public ClientBuilder sticky(boolean sticky) {
    this.sticky = sticky;
    return this;
  }

  /** Shown to whoever inspects this client's locks, in place of the main class or jar. */
  public ClientBuilder program(String program) {
    this.program = program;
    return this;
  }

  /**
   * Tells the hook of each wait, grant, release and loss. {@code WAITING} comes on the thread that
   * asks for the lock, where a tracer finds its context. The rest of that acquire's events follow
   * in order, on the client's threads. What the hook throws is logged, and harms nothing.
   */
  public ClientBuilder onEvent(Consumer<LockEvent> hook) {
    this.hook = hook;
    return this;
  }

  /** Makes a client. It connects when it is first used, and again whenever it needs to. */
  public LockClient build() {
    try {
      return assemble();
    } catch (LinkageError e) {
      throw LockbrokerException.clash(e);
    }
  }

  private LockClient assemble() {
    NettyChannelBuilder channel = address.startsWith("unix:") ? unixChannel() : tcpChannel();
    channel.flowControlWindow(FLOW_WINDOW).keepAliveTime(10, TimeUnit.SECONDS).disableRetry();
    if (!token.isEmpty()) {
      Metadata headers = new Metadata();
      headers.put(
          Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER), "Bearer " + token);
      channel.intercept(MetadataUtils.newAttachHeadersInterceptor(headers));
    }
    // Its successor is missing from older gRPCs.
    EventLoopGroup loop = new NioEventLoopGroup(1, daemons("lockbroker-session"));
    return new SessionClient(channel.eventLoopGroup(loop).build(), loop,
        new Callbacks(loop.next(), daemons("lockbroker-callback")), this);
  }

  private NettyChannelBuilder unixChannel() {
    UnixDomainSocketAddress path = UnixDomainSocketAddress.of(address.substring("unix:".length()));
    return NettyChannelBuilder.forAddress(path, InsecureChannelCredentials.create())
        .channelType(NioDomainSocketChannel.class, UnixDomainSocketAddress.class)
        .withOption(ChannelOption.SO_KEEPALIVE, null)
        .overrideAuthority("localhost");
  }

  private NettyChannelBuilder tcpChannel() {
    return NettyChannelBuilder.forTarget(
        "dns:///" + address.replace("[", "%5B").replace("]", "%5D"),
        tls == null ? securityFromEnvironment() : tls).channelType(NioSocketChannel.class);
  }

  private static ChannelCredentials securityFromEnvironment() {
    String ca = environment("LOCKBROKER_CA", "");
    String cert = environment("LOCKBROKER_CERT", "");
    String key = environment("LOCKBROKER_KEY", "");
    if (cert.isEmpty() != key.isEmpty()) {
      throw new IllegalArgumentException("set both LOCKBROKER_CERT and LOCKBROKER_KEY, or neither");
    }
    if (ca.isEmpty() && cert.isEmpty()) {
      return InsecureChannelCredentials.create();
    }
    try {
      TlsChannelCredentials.Builder security = TlsChannelCredentials.newBuilder();
      if (!ca.isEmpty()) {
        security.trustManager(new File(ca));
      }
      if (!cert.isEmpty()) {
        security.keyManager(new File(cert), new File(key));
      }
      return security.build();
    } catch (IOException e) {
      throw new UncheckedIOException("LOCKBROKER_CA, _CERT or _KEY: " + e.getMessage(), e);
    }
  }

  private static String environment(String variable, String otherwise) {
    String value = System.getenv(variable);
    return value == null || value.isEmpty() ? otherwise : value;
  }

  private static ThreadFactory daemons(String name) {
    return task -> {
      Thread thread = new Thread(task, name);
      thread.setDaemon(true);
      return thread;
    };
  }
}
