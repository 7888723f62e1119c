package lockbroker;

import java.time.Duration;

/**
 * A step in the life of one acquire, for {@link ClientBuilder#onEvent}. Each acquire gives
 * {@code WAITING}, and then either {@code NOT_GRANTED}, or {@code GRANTED} and one of
 * {@code RELEASED} and {@code LOST}.
 *
 * @param id the same in all the events of one acquire, and unique within the client
 * @param name the lock's name, or the first of several
 * @param fence zero before the grant
 * @param waited from the call to the grant or the refusal
 * @param held from the grant to the release or the loss
 * @param cause why it was not granted, or was lost; otherwise null
 */
public record LockEvent(Kind kind, long id, String name, HoldMode mode, long fence,
    Duration waited, Duration held, LockbrokerException cause) {

  /** What happened. A fixed lease that runs out counts as released. */
  public enum Kind { WAITING, NOT_GRANTED, GRANTED, RELEASED, LOST }
}
