package lockbroker.spring;

import lockbroker.Hold;

/** The hold of the innermost {@link WithLock} method that this thread is running. */
public final class CurrentHold {
  private static final ThreadLocal<Frame> INNERMOST = new ThreadLocal<>();

  /** One running method. */
  record Frame(Taken taken, Frame outer) {}

  private CurrentHold() {}

  /**
   * The hold, for its fences and its validity. Do not close it.
   *
   * @throws IllegalStateException outside such a method
   */
  public static Hold get() {
    Frame frame = innermost();
    if (frame == null) {
      throw new IllegalStateException("this thread is in no @WithLock method; a bean's calls to"
          + " its own methods do not pass through Spring's proxy, and take no lock");
    }
    return frame.taken.hold();
  }

  /** The fence of {@link #get}. */
  public static long fence() {
    return get().fence();
  }

  /** Null outside such a method. */
  static Frame innermost() {
    return INNERMOST.get();
  }

  static void enter(Taken taken) {
    INNERMOST.set(new Frame(taken, innermost()));
  }

  static void leave() {
    INNERMOST.set(innermost().outer);
  }
}
