"""Workers in five languages sell one stock, by plain read-then-write, through three brokers."""

from tests.clients.driver import COMMANDS, Driver, needs
from tests.support import Broker

WORKERS_PER_CLIENT = 4
ATTEMPTS = 15
ALL_ATTEMPTS = len(COMMANDS) * WORKERS_PER_CLIENT * ATTEMPTS
STOCK = ALL_ATTEMPTS - 40  # so few go short that every client must have sold some


@needs(*COMMANDS)
def test_nobody_oversells(own, redis, tmp_path, name):
    brokers = [own(Broker(redis, lease=None)) for _ in range(3)]
    drivers = [own(Driver(client, brokers[n % 3].address)) for n, client in enumerate(COMMANDS)]
    for driver in drivers:
        driver.held(name).unlock()  # all are connected before any starts
    stock = tmp_path / "stock"
    stock.write_text(str(STOCK))

    workers = [
        driver.send("sell", name, stock, ATTEMPTS)
        for _ in range(WORKERS_PER_CLIENT)
        for driver in drivers
    ]

    assert sum(int(worker.expect("sold")[0]) for worker in workers) == STOCK
    assert int(stock.read_text()) == 0
    assert not redis.client.exists(name)
