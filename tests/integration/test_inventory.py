"""The C++ client, and its inventory example: 64 workers in 4 processes on 3 brokers."""

import subprocess

import pytest

from tests.support import BIN, Broker, spawn

STOCK = 300


@pytest.fixture
def sell(own, redis, tmp_path):
    brokers = [own(Broker(redis, lease=None)) for _ in range(3)]
    stock = tmp_path / "stock"
    stock.write_text(f"{STOCK:<10}\n")

    def run(*flags):
        shops = [
            spawn(
                [BIN / "inventory", stock, 16, *flags],
                {"LOCKBROKER_ADDRESS": brokers[index % 3].address},
                stdout=subprocess.PIPE,
            )
            for index in range(4)
        ]
        reports = [shop.communicate(timeout=120)[0] for shop in shops]
        assert [shop.returncode for shop in shops] == [0] * 4
        assert int(stock.read_text()) == 0
        return sum(int(report.split()[1]) for report in reports)

    return run


def test_with_the_lock_exactly_the_stock_is_sold(sell):
    assert sell() == STOCK


def test_without_the_lock_it_oversells(sell):
    assert sell("--no-lock") > STOCK


def test_the_client_from_callbacks_scopes_and_threads(broker):
    tests = spawn([BIN / "client_test", "[live]"], {"LOCKBROKER_ADDRESS": broker.address})
    assert tests.wait(120) == 0
