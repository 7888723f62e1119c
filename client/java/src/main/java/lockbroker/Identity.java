package lockbroker;

import java.io.File;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** The names by which operators know this process and its threads. */
final class Identity {
  private static final int LONGEST_NAME = 64;
  private static final ThreadLocal<String> TASK = ThreadLocal.withInitial(() -> {
    Thread thread = Thread.currentThread();
    String name = thread.getName(); // a virtual thread has none by default
    return (name.isEmpty() ? "thread" : Text.cut(name, LONGEST_NAME)) + "#" + thread.getId();
  });

  private Identity() {}

  /** The calling thread. It stays the same if the thread is renamed. */
  static String task() {
    return TASK.get();
  }

  static lockbroker.v1.Owner process(String program) {
    return lockbroker.v1.Owner.newBuilder().setProgram(Text.cut(program, LONGEST_NAME))
        .setHost(host()).setPid(ProcessHandle.current().pid()).build();
  }

  /** The main class or jar, without the arguments, which may be secret. */
  static String program() {
    return new File(System.getProperty("sun.java.command", "java").split(" ")[0]).getName();
  }

  /** InetAddress would ask DNS, which can take seconds. */
  private static String host() {
    try {
      return Files.readString(Path.of("/proc/sys/kernel/hostname")).strip();
    } catch (IOException notLinux) {
      return System.getenv().getOrDefault("HOSTNAME", "");
    }
  }
}
