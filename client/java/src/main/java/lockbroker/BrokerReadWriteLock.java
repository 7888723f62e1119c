package lockbroker;

import java.util.concurrent.locks.ReadWriteLock;

/** A writer may also take the read lock. A reader that asks for the write lock is refused. */
public record BrokerReadWriteLock(BrokerLock readLock, BrokerLock writeLock)
    implements ReadWriteLock {}
