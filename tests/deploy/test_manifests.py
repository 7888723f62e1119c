"""The Kubernetes manifests, the compose file and the systemd unit, read by their real programs."""

import base64
import json
import secrets

import pytest

from tests.deploy.programs import DEPLOY, Daemon, effective_settings, run, succeeds
from tests.support import BIN, HOST, free_port

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def kubectl(own_for_module, certificates, tmp_path_factory):
    """Runs kubectl on an API server with no nodes, which enforces the restricted pod standard."""
    folder = tmp_path_factory.mktemp("kubernetes")
    token, port, etcd = secrets.token_hex(), free_port(), f"http://{HOST}:{free_port()}"
    (folder / "tokens.csv").write_text(f"{token},test,test,system:masters\n")
    (folder / "kubeconfig").touch()
    own_for_module(
        Daemon(
            "etcd",
            f"--listen-client-urls={etcd}",
            f"--advertise-client-urls={etcd}",
            f"--listen-peer-urls=http://{HOST}:{free_port()}",
        )
    )
    server = own_for_module(
        Daemon(
            "kube-apiserver",
            f"--etcd-servers={etcd}",
            f"--bind-address={HOST}",
            f"--advertise-address={HOST}",
            f"--secure-port={port}",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.0.0.0/24",
            f"--tls-cert-file={certificates.server.cert}",
            f"--tls-private-key-file={certificates.server.key}",
            f"--token-auth-file={folder}/tokens.csv",
            "--service-account-issuer=lockbroker-test",
            f"--service-account-key-file={certificates.client.cert}",
            f"--service-account-signing-key-file={certificates.client.key}",
        )
    )
    login = (
        f"--kubeconfig={folder}/kubeconfig",
        f"--cache-dir={folder}/cache",
        f"--server=https://{HOST}:{port}",
        f"--certificate-authority={certificates.ca}",
        f"--token={token}",
    )

    def kubectl(*arguments):
        return run("kubectl", *login, "--warnings-as-errors", *arguments)

    default = ("namespace", "default")
    server.wait_until(lambda: succeeds("kubectl", *login, "get", *default), 120, interval=1)
    kubectl("label", *default, "pod-security.kubernetes.io/warn=restricted")
    return kubectl


def apply(kubectl, variant):
    """Returns the objects as the server stored them, by kind."""
    stored = kubectl("apply", "--validate=strict", "-k", DEPLOY / "kubernetes" / variant, "-ojson")
    return {item["kind"]: item for item in json.loads(stored)["items"]}


def settings_of(container, config_map, secret, files, folder):
    """What the container's broker would be set to. `files` maps its paths to ours."""
    text = config_map["data"]["application.yml"]
    for mounted, ours in files.items():
        text = text.replace(mounted, str(ours))
    (folder / "application.yml").write_text(text)
    assert container["args"] == ["--config", "/config/application.yml"]
    env = secret | {variable["name"]: variable["value"] for variable in container.get("env", [])}
    settings = effective_settings("--config", folder / "application.yml", env=env)

    for probe in ("startupProbe", "livenessProbe"):
        port = container[probe]["httpGet"]["port"]
        assert settings["lockbroker.management.listen"] == f"0.0.0.0:{port}"
    return settings


@pytest.mark.toolchain("kube-apiserver", "kubectl", "etcd")
@pytest.mark.xdist_group("kubernetes")
class TestKubernetes:
    def test_the_sidecar_shares_its_applications_settings_and_not_its_readiness(
        self, kubectl, tmp_path
    ):
        objects = apply(kubectl, "sidecar")
        secret = {k: base64.b64decode(v).decode() for k, v in objects["Secret"]["data"].items()}

        for workload in (objects["Deployment"], objects["CronJob"]["spec"]["jobTemplate"]):
            pod = workload["spec"]["template"]["spec"]
            [sidecar], [application] = pod["initContainers"], pod["containers"]
            shared = [{"secretRef": {"name": objects["Secret"]["metadata"]["name"]}}]
            assert sidecar["envFrom"] == application["envFrom"] == shared
            assert sidecar["volumeMounts"] == application["volumeMounts"]
            assert sidecar["restartPolicy"] == "Always"
            assert "/readyz" not in json.dumps(sidecar)

            settings = settings_of(sidecar, objects["ConfigMap"], secret, {}, tmp_path)
            assert settings["spring.data.redis.host"] == "redis"
            assert settings["lockbroker.listen"] == "127.0.0.1:7379"

    def test_the_shared_service_has_tls_and_tokens(self, kubectl, certificates, tmp_path):
        objects = apply(kubectl, "shared-service")
        [broker] = objects["Deployment"]["spec"]["template"]["spec"]["containers"]
        env = {name: secrets.token_hex() for name in ("REDIS_PASSWORD", "TOKEN", "ADMIN_TOKEN")}
        env["LOCKBROKER_PORT"] = "tcp://10.0.0.7:7379"  # the kubelet adds this for the Service
        files = {"/tls/tls.crt": certificates.server.cert, "/tls/tls.key": certificates.server.key}

        settings = settings_of(broker, objects["ConfigMap"], env, files, tmp_path)
        assert settings["lockbroker.listen"] == "0.0.0.0:7379"
        assert settings["lockbroker.tls.cert"] == str(certificates.server.cert)
        assert settings["lockbroker.auth.token"]
        assert settings["lockbroker.auth.admin-token"]


@pytest.mark.toolchain("docker-compose")
def test_compose_accepts_its_file_and_the_broker_its_settings():
    command = ("docker-compose", "-f", DEPLOY / "compose/compose.yml", "config", "--format=json")
    services = json.loads(run(*command, env={"LOCKBROKER_TOKEN": secrets.token_hex()}))["services"]

    assert services["app"]["depends_on"]["lockbroker"]["condition"] == "service_healthy"
    settings = effective_settings(env=services["lockbroker"]["environment"])
    assert settings["spring.data.redis.host"] in services


@pytest.mark.toolchain("systemd-analyze")
def test_systemd_accepts_the_unit(tmp_path):
    unit = tmp_path / "lockbroker.service"
    text = (DEPLOY / "systemd/lockbroker.service").read_text()
    unit.write_text(text.replace("ExecStart=", f"ExecStart={BIN}/"))
    # Without this option it only warns of a setting that it does not know.
    run("systemd-analyze", "verify", "--recursive-errors=no", unit)
