package lockbroker;

import java.util.List;
import java.util.Map;
import java.util.UUID;
import java.util.concurrent.ConcurrentHashMap;
import java.util.stream.Stream;

/**
 * What one thread has locked through one client. Only that thread uses it, but for the removal of
 * a fixed lease that has run out.
 */
final class Owner {
  /** A lock. Its names are sorted, and a multi-lock has several. */
  record Key(List<String> names, boolean shared) {}

  /** The lock calls that the thread has yet to undo on one lock, and the holds behind them. */
  static final class Entry {
    int count;
    /** The fixed lease that ends last, if any. */
    volatile GrantedHold fixed;
    /** The hold that the broker renews, if any. It ends when the count is back at its floor. */
    volatile Hold renewed;
    int renewedFloor;
    /** The thread has been told of a loss, and may never unlock. */
    boolean disowned;

    Hold hold() {
      return renewed == null ? fixed : renewed;
    }

    private boolean hasRunOut() {
      return renewed == null && (fixed == null || !fixed.isValid());
    }
  }

  /** With it, the broker lets the thread in again under another mode, lease or set of names. */
  final String reentryKey = UUID.randomUUID().toString();
  private final Map<Key, Entry> singles = new ConcurrentHashMap<>();
  private final Map<Key, Entry> multiples = new ConcurrentHashMap<>();

  /** Null if the thread has no lock call to undo on this very lock. */
  Entry find(Key key) {
    Entry entry = entries(key).get(key);
    return entry == null || entry.hasRunOut() ? null : entry;
  }

  /** The thread's entries on this lock, and on each multi-lock that includes it. */
  List<Entry> covering(Key key) {
    Stream<Key> wider = multiples.keySet().stream().filter(other -> !other.equals(key)
        && other.shared == key.shared && other.names.containsAll(key.names));
    return Stream.concat(Stream.of(key), wider).map(this::find).filter(e -> e != null).toList();
  }

  /** Call it after changing the entry, which may have been removed meanwhile. */
  void put(Key key, Entry entry) {
    entries(key).put(key, entry);
  }

  void remove(Key key) {
    entries(key).remove(key);
  }

  /** Any thread may call it. */
  void removeIfRunOut(Key key) {
    entries(key).computeIfPresent(key, (unused, entry) -> entry.hasRunOut() ? null : entry);
  }

  private Map<Key, Entry> entries(Key key) {
    return key.names.size() == 1 ? singles : multiples;
  }
}
