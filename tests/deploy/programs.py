"""Running the programs that check deploy/."""

import shutil
import subprocess

from tests.support import BIN, HOST, ROOT, Server, environment, free_port

DEPLOY = ROOT / "deploy"


def run(*command, env=None, **arguments):
    """Returns the output of a command, which must succeed."""
    result = subprocess.run(
        [*map(str, command)], env=environment(env), capture_output=True, text=True, **arguments
    )
    assert result.returncode == 0, f"{command}:\n{result.stdout[-4000:]}{result.stderr[-4000:]}"
    return result.stdout


def succeeds(*command):
    return subprocess.run(command, env=environment(), capture_output=True).returncode == 0


def effective_settings(*arguments, env):
    lines = run(BIN / "lockbroker", "--check-config", *arguments, env=env).splitlines()
    return dict(line.split("=", 1) for line in lines)


class Daemon(Server):
    """Any server, run in a folder of its own."""

    def __init__(self, *command, env=None):
        super().__init__()
        self._spawn(command, env)


def inside(root, *command, env=None, user="0:0", read_only=False):
    """The command line that runs `command` as a container would: in `root`, with /proc and /dev.

    The mounts are in a namespace of its own, and end with it.
    """
    variables = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", **(env or {})}
    for folder in ("proc", "dev"):
        (root / folder).mkdir(exist_ok=True)
    (root / "etc/hosts").write_text(f"{HOST} localhost\n")
    script = f"""
        mount --bind -o {"ro" if read_only else "rw"} "$0" "$0"
        mount -t proc proc "$0/proc"
        mount --rbind /dev "$0/dev"
        exec env --ignore-environment "$@"
    """
    assignments = [f"{name}={value}" for name, value in variables.items()]
    chroot = [shutil.which("chroot"), f"--userspec={user}", root]
    return ["unshare", "--mount", "sh", "-ec", script, root, *assignments, *chroot, *command]


def serving(own, redis, command_for, url=None):
    """Starts an installed broker, and returns the environment of its clients once it is healthy.

    `command_for(*arguments, env)` gives the command line that runs one of the installed programs.
    """
    address = f"{HOST}:{free_port()}"
    settings = {"SPRING_DATA_REDIS_URL": url or f"redis://localhost:{redis.port}"}
    broker = own(Daemon(*command_for("lockbroker", env=settings | {"LOCKBROKER_LISTEN": address})))
    env = {"LOCKBROKER_ADDRESS": address}
    health = command_for("lockctl", "health", env=env)
    broker.wait_until(lambda: succeeds(*health), interval=0.2)
    return env
