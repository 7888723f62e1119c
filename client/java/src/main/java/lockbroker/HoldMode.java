package lockbroker;

import lockbroker.v1.LockMode;

/** How a lock is held, or asked for. */
public enum HoldMode {
  EXCLUSIVE, SHARED, SEMAPHORE;

  static HoldMode of(LockMode mode) {
    return switch (mode) {
      case LOCK_MODE_SHARED -> SHARED;
      case LOCK_MODE_SEMAPHORE -> SEMAPHORE;
      default -> EXCLUSIVE;
    };
  }
}
