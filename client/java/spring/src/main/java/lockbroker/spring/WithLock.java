package lockbroker.spring;

import java.lang.annotation.Documented;
import java.lang.annotation.ElementType;
import java.lang.annotation.Retention;
import java.lang.annotation.RetentionPolicy;
import java.lang.annotation.Target;
import lockbroker.HoldMode;
import org.springframework.core.annotation.AliasFor;

/**
 * Runs a bean's method under a lock, which its thread owns and may re-enter. A transaction around
 * the method or inside it commits before the release, and rolls back if the hold was lost.
 * {@link CurrentHold} has the fence.
 *
 * <pre>{@code
 * @WithLock(name = "'lock:inventory:' + #item", waitAtMost = "3s")
 * public void deduct(String item) { ... }
 * }</pre>
 *
 * <p>The call throws {@link lockbroker.LockBusyException} if the wait runs out, and
 * {@link lockbroker.LockLostException} if the hold ended before the method did.
 */
@Documented
@Retention(RetentionPolicy.RUNTIME)
@Target({ElementType.METHOD, ElementType.ANNOTATION_TYPE})
public @interface WithLock {
  @AliasFor("name")
  String value() default "";

  /** A SpEL expression for the lock's name, or for a collection of names to take together. */
  @AliasFor("value")
  String name() default "";

  /** How long to queue, such as {@code 3s} or {@code ${key}}. 0 tries once; empty sets no limit. */
  String waitAtMost() default "";

  HoldMode mode() default HoldMode.EXCLUSIVE;

  /** For a semaphore, how many calls may run at once. */
  int capacity() default 0;

  /** Takes the lock {@linkplain lockbroker.LockOptions#sticky() sticky}. */
  boolean sticky() default false;
}
