"""The broker must find the Redis that Spring finds, or refuse. Spring itself says which that is."""

import random
import shutil
import subprocess
from dataclasses import dataclass, field

import pytest

from tests.clients.driver import BUILT, needs
from tests.support import BIN, environment, spawn

pytestmark = [needs("java"), pytest.mark.xdist_group("spring-config")]

R = "spring.data.redis"
MAIN = "application.yml"
PROD = {"SPRING_PROFILES_ACTIVE": "prod"}


@dataclass
class Layout:
    """A working folder, with the class path in classes/. The broker is given the first file."""

    files: dict
    variables: dict = field(default_factory=dict)
    refusal: str = ""  # words of the broker's error, where it cannot be sure

    def show(self):
        return "".join(f"== {k}\n{v}" for k, v in self.files.items()) + str(self.variables)


def host(name, *more):
    return "\n".join([f"{R}.host: {name}", *more]) + "\n"


def on(profile, name):
    return f"---\nspring.config.activate.on-profile: '{profile}'\n{host(name)}"


def imports(locations):
    return f"spring.config.import: {locations}"


LAYOUTS = {
    "config/ beside the file": Layout(
        {MAIN: host("a", f"{R}.database: 3"), "config/application.yml": host("b")}
    ),
    "folders in config/": Layout(
        {
            MAIN: host("a"),
            "config/x/application.properties": host("b"),
            "config/y/application.yml": host("c"),
        }
    ),
    "the class path": Layout(
        {
            "classes/application.yml": host("a"),
            "classes/config/application.yml": host("b"),
            "classes/config/x/application.yml": host("c"),
        }
    ),
    "a profile chosen in bootstrap.yml": Layout(
        {
            MAIN: host("a"),
            "bootstrap.yml": "spring.profiles.active: prod",
            "bootstrap-prod.yml": f"{R}.port: 1",
            "application-prod.yml": host("b"),
        }
    ),
    "an import in bootstrap.yml": Layout(
        {MAIN: host("a"), "bootstrap.yml": imports("file:more.yml"), "more.yml": host("b")}
    ),
    "a config server in bootstrap.yml": Layout(
        {MAIN: host("a"), "bootstrap.yml": "spring.cloud.config.uri: http://config.invalid"},
        refusal="config server",
    ),
    ".properties alone": Layout(
        {
            "application.properties": f"! note\n{R}.ho\\\n  st : \\u0061b\n{R}.port 1\n"
            f"#---\nspring.config.activate.on-profile=prod\n{R}.database=2"
        },
        PROD,
    ),
    ".properties beside YAML": Layout(
        {
            MAIN: host("a", f"{R}.port: 1"),
            "application.yaml": host("b", f"{R}.port: 2", f"{R}.database: 2"),
            "application.properties": host("c"),
        }
    ),
    "a classpath import": Layout(
        {
            "classes/application.yml": host(
                "a", imports("optional:classpath:redis.yml, optional:classpath:none.yml")
            ),
            "classes/redis.yml": host("b"),
            "classes/redis-prod.yml": f"{R}.port: 1",
        },
        PROD,
    ),
    "a file that is imported twice": Layout(
        {
            MAIN: host("a", imports("file:more.yml")),
            "config/application.yml": host("b", imports("file:more.yml")),
            "application-prod.yml": f"{R}.port: 1\n" + imports("file:more.yml"),
            "more.yml": host("c", f"{R}.port: 2"),
        },
        PROD,
    ),
    "Redisson's tuning": Layout(
        {MAIN: host("a", "redisson.singleServerConfig: {timeout: 3000, connectionPoolSize: 32}")}
    ),
    "a random client name": Layout({MAIN: host("a", R + ".client-name: shop-${random.uuid}")}),
    "the starter's own keys": Layout(
        {MAIN: host("a", "lockbroker.client.cache: false", "spring.cache.redis.key-prefix: x")},
        {"LOCKBROKER_CLIENT_CHECKREDIS": "false"},
    ),
    "documents, groups and expressions": Layout(
        {
            MAIN: host("a", "spring.profiles.group.prod: eu")
            + on("prod & eu", "b")
            + on("!eu | test", "c")
        },
        PROD,
    ),
    "the default profile": Layout({MAIN: host("a"), "application-default.yml": host("b")}),
    "Kubernetes": Layout(
        {
            MAIN: host("a", "---", "spring.config.activate.on-cloud-platform: kubernetes")
            + host("b")
        },
        {"KUBERNETES_SERVICE_HOST": "api.invalid", "KUBERNETES_SERVICE_PORT": "443"},
    ),
    "a config tree": Layout(
        {
            MAIN: host("a", imports("configtree:secrets/")),
            "secrets/spring/data/redis/host": "b\n",
            f"secrets/{R}.password": "c",
        }
    ),
    "placeholders": Layout(
        {MAIN: host("${CACHE:${other.name}}-1", "other.name: a", R + ".port: ${redis.port:1}")},
        {"REDIS_PORT": "2"},
    ),
    "variables and JSON": Layout(
        {MAIN: host("a")},
        {
            "SPRING_DATA_REDIS_HOST": "b",
            "SPRING_DATA_REDIS_PORT": "1",
            "SPRING_APPLICATION_JSON": '{"spring.data": {"redis": {"host": "c"}}}',
        },
    ),
    "a URL": Layout({MAIN: host("a", f"{R}.url: rediss://u:p@b:1/2", f"{R}.database: 2")}),
    "a URL that only some versions take the database from": Layout(
        {MAIN: f"{R}.url: redis://a:1/2"}, refusal="database"
    ),
    "Sentinel": Layout(
        {MAIN: host("a", f"{R}.sentinel: {{master: m, nodes: ['a:1', 'b:2']}}", f"{R}.database: 1")}
    ),
    "a list that is overridden": Layout(
        {MAIN: f"{R}.cluster.nodes: a:1, b:2"}, {"SPRING_DATA_REDIS_CLUSTER_NODES_0": "c:3"}
    ),
}

MORE_LAYOUTS = {
    "anchors and merges": Layout(
        {MAIN: f"base: &base {{host: a, port: 1}}\n{R}:\n  <<: *base\n  port: 2"}
    ),
    "relaxed names": Layout({MAIN: "Spring.DATA.redis: {HOST: a, data-base: 1, user_name: u}"}),
    "a hexadecimal number": Layout({MAIN: host("a", f"{R}.database: 0x0A")}),
    "a folder as the location": Layout(
        {MAIN: host("a"), "config/application.yml": host("b")},
        {"SPRING_CONFIG_LOCATION": "file:./"},
    ),
    "a file as the location": Layout(
        {MAIN: host("a"), "application.properties": host("b"), "application-prod.yml": host("c")},
        {"SPRING_CONFIG_LOCATION": "file:application.yml"} | PROD,
    ),
    "the file as an additional location": Layout(
        {MAIN: host("a"), "config/application.yml": host("b")},
        {"SPRING_CONFIG_ADDITIONALLOCATION": "file:application.yml"},
    ),
    "its folder as an additional location": Layout(
        {"config/application.yml": host("a"), "application-prod.yml": host("b")},
        {"SPRING_CONFIG_ADDITIONALLOCATION": "file:config/"} | PROD,
    ),
    "a location on the class path": Layout(
        {"classes/application.yml": host("a"), "classes/other.yml": host("b")},
        {"SPRING_CONFIG_LOCATION": "classpath:other.yml"},
        refusal="the service reads classpath:other.yml",
    ),
    "another name": Layout(
        {"orders.yml": host("a"), "orders-prod.yml": host("b"), MAIN: host("c")},
        {"SPRING_CONFIG_NAME": "orders"} | PROD,
    ),
    "an import by a variable": Layout(
        {MAIN: host("a"), "application-prod.yml": host("b"), "more.yml": host("c")},
        {"SPRING_CONFIG_IMPORT": "file:more.yml"} | PROD,
    ),
    "two imports by a variable": Layout(
        {MAIN: host("a"), "one.yml": host("b"), "one-prod.yml": host("c"), "two.yml": host("d")},
        {"SPRING_CONFIG_IMPORT": "file:one.yml,file:two.yml"} | PROD,
    ),
    "a variant that comes with two imports": Layout(
        {
            MAIN: host("a", imports("file:one.yml,file:two.yml")),
            "one.yml": imports("file:two.yml"),
            "two.yml": host("b"),
            "two-prod.yml": host("c"),
        },
        PROD,
        refusal="more than one import",
    ),
    "an import of a folder": Layout(
        {MAIN: host("a", imports("file:more/")), "more/application.properties": host("b")}
    ),
    "an import with a hint": Layout(
        {MAIN: host("${CACHE}", imports("file:.env[.properties]")), ".env": "CACHE=b"}
    ),
    "an import from config/": Layout(
        {
            "config/application.yml": host("a", imports("more.yml")),
            "config/more.yml": host("b"),
            "more.yml": host("c"),
        }
    ),
    "a file: import from config/": Layout(
        {
            "config/application.yml": host("a", imports("file:more.yml")),
            "config/more.yml": host("b"),
            "more.yml": host("c"),
        }
    ),
    "an XML file": Layout(
        {
            MAIN: host("a"),
            "application.xml": '<!DOCTYPE properties SYSTEM "http://java.sun.com/dtd/properties.dtd">'
            f'<properties><entry key="{R}.host">b</entry></properties>',
        },
        refusal="XML",
    ),
    "a profile from a placeholder": Layout(
        {MAIN: host("a", "spring.profiles.active: ${STAGE:dev}") + on("prod", "b")},
        {"STAGE": "prod"},
    ),
    "a profile in both the file and a variable": Layout(
        {MAIN: host("a", "spring.profiles.active: dev") + on("prod", "b") + on("dev", "c")}, PROD
    ),
    "half of Kubernetes' variables": Layout(
        {
            MAIN: host("a", "---", "spring.config.activate.on-cloud-platform: kubernetes")
            + host("b")
        },
        {"KUBERNETES_SERVICE_HOST": "api.invalid"},
    ),
    "a URL beside a port": Layout({MAIN: host("a", f"{R}.url: redis://b:6379", f"{R}.port: 1")}),
    "Sentinel beside Cluster": Layout(
        {MAIN: f"{R}: {{sentinel: {{master: m, nodes: 'a:1'}}, cluster.nodes: 'b:2'}}"}
    ),
    "a byte-order mark": Layout({"application.properties": f"\ufeff{R}.database=3\r\n{R}.host=a"}),
    "a byte-order mark before a comment": Layout(
        {"application.properties": f"\ufeff# The shop\n{R}.host=a"}
    ),
    "a byte-order mark before a key that is commented out": Layout(
        {"application.properties": f"\ufeff#{R}.database=3\n{R}.host=a"},
        refusal="byte-order mark",
    ),
    "a value in quotes": Layout({"application.properties": f'{R}.host="a"'}, refusal="the quotes"),
    "a blank after the host": Layout({"application.properties": f"{R}.host=a\n{R}.port=1 \n"}),
    "a placeholder with a relaxed name": Layout(
        {MAIN: host("${cache.host-name:a}", "cache.hostName: b")}
    ),
    "a placeholder that is not canonical": Layout(
        {MAIN: host("${cache.hostName:a}", "cache.host-name: b")}
    ),
    "a placeholder named as a variable": Layout({MAIN: host("${CACHE_HOST:a}", "cache.host: b")}),
}


def random_layout(seed):
    """Files in the places that Spring searches, each of which sets some keys to its own number."""
    dice = random.Random(seed)
    root = dice.choice(["", "classes/"])
    names = ["application"] * 3 + ["application-p", "application-q", "bootstrap", "bootstrap-p"]
    paths = [root + MAIN] + [
        root
        + dice.choice(["", "", "config/", "config/x/", "config/y/"])
        + dice.choice(names)
        + dice.choice([".yml", ".yml", ".yaml", ".properties"])
        for _ in range(dice.randint(1, 6))
    ]
    imported = [f"{name}{variant}.yml" for name in ("one", "two") for variant in ("", "-p", "-q")]
    paths += [root + name for name in imported if "-" not in name or dice.random() < 0.4]
    numbers = iter(range(1, 100))

    def document(may_choose_profiles):
        number = next(numbers)
        keys = [key for key in ("host", "port", "database") if dice.random() < 0.5 or number == 1]
        lines = [f"{R}.{key}: {'h' * (key == 'host')}{number}" for key in keys]
        if dice.random() < 0.2:
            names = dice.sample(["one.yml", "two.yml"], dice.randint(1, 2))
            lines.append(imports(",".join(("classpath:" if root else "file:") + n for n in names)))
        if may_choose_profiles and dice.random() < 0.3:
            key = dice.choice(["active", "active", "include", "default", "group.p"])
            lines.append(f"spring.profiles.{key}: {dice.choice(['p', 'q', 'p,q', 'q,p'])}")
        return "".join(f"{line}\n" for line in lines)

    def text(path):
        first = document("-" not in path)
        if dice.random() < 0.7:
            return first
        separator = "#---" if path.endswith(".properties") else "---"
        condition = f"spring.config.activate.on-profile: {dice.choice('pq')}"
        return f"{first}{separator}\n{condition}\n{document(False)}"

    profiles = dice.choice([{}, {}, *({"SPRING_PROFILES_ACTIVE": p} for p in ("p", "q,p"))])
    return Layout({path: text(path) for path in dict.fromkeys(paths)}, profiles)


class Judge:
    """Asks Spring and the broker about layouts, in one folder and with one JVM."""

    def __init__(self, folder, jvm):
        self.folder = folder
        self.jvm = jvm

    def compare(self, layout):
        """Fails if the two disagree. Returns the broker's refusal, if any."""
        classes = self.folder / "classes"  # the JVM must find it there whenever it looks
        for entry in {*self.folder.iterdir(), *classes.iterdir()} - {classes}:
            shutil.rmtree(entry) if entry.is_dir() else entry.unlink()
        for name, text in layout.files.items():
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            (self.folder / name).write_text(text)
        broker = subprocess.run(
            [BIN / "lockbroker", "--check-config", "--config", next(iter(layout.files))],
            cwd=self.folder,
            env=environment(layout.variables),
            capture_output=True,
            text=True,
        )
        if broker.returncode != 0:
            return broker.stderr
        ours = dict(line.removeprefix(f"{R}.").split("=", 1) for line in broker.stdout.splitlines())
        springs = self.ask_spring(layout)
        assert {key: ours.get(key) for key in springs} == springs, layout.show()
        return ""

    def ask_spring(self, layout):
        uses_bootstrap = any("bootstrap" in name for name in layout.files)
        variables = layout.variables | {"SPRING_CLOUD_BOOTSTRAP_ENABLED": uses_bootstrap}
        print(*map("{0[0]}={0[1]}".format, variables.items()), sep="\t", file=self.jvm.stdin)
        self.jvm.stdin.flush()
        answer = self.jvm.stdout.readline().removesuffix("\n")
        return dict(pair.split("=", 1) for pair in answer.split("\t"))


@pytest.fixture(scope="module", params=[4, pytest.param(3, marks=pytest.mark.slow)], ids=str)
def judge(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("service")
    (folder / "classes").mkdir()
    command = [BUILT / f"java/resolve_redis_boot{request.param}"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with spawn(command, cwd=folder, **pipes) as jvm:
        yield Judge(folder, jvm)
        jvm.kill()


@pytest.mark.parametrize(
    "name", [*LAYOUTS, *(pytest.param(name, marks=pytest.mark.slow) for name in MORE_LAYOUTS)]
)
def test_the_broker_finds_springs_redis(judge, name):
    layout = (LAYOUTS | MORE_LAYOUTS)[name]
    refusal = judge.compare(layout)
    assert layout.refusal in refusal if layout.refusal else not refusal


@pytest.mark.slow
@pytest.mark.parametrize("batch", range(4))
def test_random_layouts(judge, batch):
    """The broker may refuse a tangle of imports, but it may never disagree with Spring."""
    refusals = [judge.compare(random_layout(50 * batch + seed)) for seed in range(50)]
    assert refusals.count("") > 25, f"too few were compared: {set(refusals)}"
