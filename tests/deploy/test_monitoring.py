"""The dashboard and the alert rules, against the broker's metrics and a real Prometheus."""

import json
import re
from urllib.parse import urlencode

import pytest

from tests.deploy.programs import DEPLOY, Daemon, run
from tests.support import HOST, ROOT, Broker, free_port
from tests.support.management import Management, http_request

ALERTS = DEPLOY / "monitoring/alerts.yml"
DASHBOARD = DEPLOY / "monitoring/dashboard.json"


@pytest.fixture
def management():
    return Management()


@pytest.fixture
def broker(own, redis, management):
    return own(Broker(redis, management))


def metrics_named_in(text):
    """A histogram's series count as its name."""
    return {re.sub("_(bucket|sum|count)$", "", n) for n in re.findall(r"lockbroker_\w+", text)}


@pytest.mark.usefixtures("broker")
def test_dashboard_alerts_and_manual_name_the_metrics_that_exist(management):
    existing = metrics_named_in(management.get("/metrics")[1])
    assert set() < metrics_named_in(DASHBOARD.read_text()) <= existing
    assert set() < metrics_named_in(ALERTS.read_text()) <= existing
    assert metrics_named_in((ROOT / "docs/operations.md").read_text()) == existing


@pytest.mark.slow
@pytest.mark.toolchain("promtool")
@pytest.mark.usefixtures("broker")
def test_promtool_passes_the_metrics_and_the_rules(management):
    run("promtool", "check", "metrics", input=management.get("/metrics")[1])
    assert "SUCCESS" in run("promtool", "check", "rules", ALERTS)
    assert "SUCCESS" in run("promtool", "test", "rules", ROOT / "tests/deploy/alerts_test.yml")


@pytest.mark.slow
@pytest.mark.toolchain("prometheus")
def test_prometheus_scrapes_the_broker_and_answers_every_dashboard_query(
    own, broker, management, tmp_path, name
):
    config = tmp_path / "prometheus.yml"
    targets = [{"targets": [f"{HOST}:{management.port}"]}]
    scrape = {"job_name": "locks", "scrape_interval": "1s", "static_configs": targets}
    config.write_text(json.dumps({"scrape_configs": [scrape], "rule_files": [str(ALERTS)]}))
    port = free_port()
    prometheus = own(
        Daemon(
            "prometheus",
            f"--config.file={config}",
            f"--web.listen-address={HOST}:{port}",
            "--storage.tsdb.path=data",
        )
    )

    def query(expression):
        expression = re.sub(r"\$job|\$instance", ".*", expression).replace("$__rate_interval", "1m")
        status, body = http_request(port, "/api/v1/query?" + urlencode({"query": expression}))
        assert status in (200, 503), body
        return status == 200 and json.loads(body)["data"]["result"]

    def shows_grants():
        broker.release(broker.acquire(name).token)
        return query("rate(lockbroker_grants_total[1m]) > 0")

    prometheus.wait_until(shows_grants, 60, ignoring=ConnectionError, interval=0.5)
    panels = json.loads(DASHBOARD.read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel["targets"]]
    assert [expression for expression in expressions if not query(expression)] == []
