package lockbroker;

import java.io.File;
import java.io.FileInputStream;
import java.io.IOException;
import java.io.InputStream;
import java.nio.charset.StandardCharsets;

/**
 * Milliseconds that are positive, never go back, and count the time that the host was suspended.
 * {@code nanoTime} stands still then, so a jump of the wall clock is the cue to catch up.
 */
final class Clock {
  private static final long JUMP_MS = 20;
  /** Linux shows CLOCK_BOOTTIME here. Reading it takes too long to do each time. */
  private static final File UPTIME = new File("/proc/uptime");
  private static final long START = System.nanoTime();
  private static final double START_UPTIME = uptime();

  /** How far the wall clock was ahead of {@link #awake} after its last jump. */
  private static volatile long wallLead = System.currentTimeMillis() - awake();
  private static volatile long slept;

  private Clock() {}

  static long now() {
    long awake = awake();
    if (Math.abs(System.currentTimeMillis() - awake - wallLead) > JUMP_MS) {
      catchUp();
    }
    return 1 + awake + slept;
  }

  /** With no uptime to tell them apart, setting the wall clock forward passes for a sleep. */
  private static synchronized void catchUp() {
    double sinceStart = uptime() - START_UPTIME;
    long lead = System.currentTimeMillis() - awake();
    slept = Math.max(
        slept, Double.isNaN(sinceStart) ? slept + lead - wallLead : (long) sinceStart - awake());
    wallLead = lead;
  }

  private static long awake() {
    return (System.nanoTime() - START) / 1_000_000;
  }

  private static double uptime() {
    try (InputStream file = new FileInputStream(UPTIME)) {
      String seconds = new String(file.readAllBytes(), StandardCharsets.US_ASCII).split(" ")[0];
      return Double.parseDouble(seconds) * 1000;
    } catch (IOException e) {
      return Double.NaN;
    }
  }
}
