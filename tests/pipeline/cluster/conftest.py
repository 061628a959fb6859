"""Hosts that are really apart, on one machine.

Each host has its own network namespace, processes, /tmp and home, and a host name that resolves to
127.0.1.1, as on Debian and Ubuntu. A bridge joins them. It is in a namespace of its own, so the
machine's network is not touched, and no host has a route or a name server that leads elsewhere.
"""

import contextlib
import os
import re
import shlex
import subprocess
import sys
import sysconfig
import time
from pathlib import Path

import psutil
import pytest

from scnet.offline import SWITCHES

ROOT = Path(__file__).parents[3]
NAMES = ("laptop", "storage", "head", "first", "second", "third")
ADDRESSES = {name: f"10.19.0.{number}" for number, name in enumerate(NAMES, 1)}


def boot(*unshare):
    """A process that holds new namespaces until its input closes, as it does if pytest dies."""
    pipe = subprocess.PIPE
    process = psutil.Popen(unshare, stdin=pipe, stdout=pipe, text=True, start_new_session=True)
    assert process.stdout.readline() == "up\n"
    return process


def enter(pid, *namespaces):
    return ["nsenter", f"--target={pid}", "--user", "--preserve-credentials", *namespaces]


class Host:
    """`home` is where the test finds the files of the host's home. /tmp/shared is on every host."""

    def __init__(self, network, name, variables):
        self.network, self.name, self.address = network, name, ADDRESSES[name]
        self.disk = network.folder / name
        self.home = self.disk / name
        self.home.mkdir(parents=True, exist_ok=True)
        path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
        self.env = SWITCHES | {"PATH": path, "HOME": f"/tmp/{name}", "HEAD": ADDRESSES["head"]}
        self.env |= variables
        self.holder = boot(
            *enter(network.switch.pid),
            *("unshare", "--net", "--uts", "--mount", "--pid", "--kill-child", "--mount-proc"),
            *("bash", "-e", "-c", f"{self._mounts()}\nhostname {name}\necho up\nread -r _"),
        )
        (self.init,) = self.holder.children()
        network.ip(f"link add {name} master lan type veth peer eth0 netns {self.init.pid}")
        network.ip(f"link set {name} up")
        self.run(
            f"ip link set lo up; ip link set eth0 up; ip address add {self.address}/24 dev eth0"
        )

    def _mounts(self):
        known = ADDRESSES | {"localhost": "127.0.0.1", self.name: "127.0.1.1"}
        known["tracking"] = ADDRESSES["head"]  # a name that the head does not know as its own
        lines = (f"{address} {name}\n" for name, address in known.items())
        (self.disk / "hosts").write_text("".join(lines))
        (self.disk / "nsswitch.conf").write_text("passwd: files\ngroup: files\nhosts: files\n")
        mounts = {self.disk / name: f"/etc/{name}" for name in ("hosts", "nsswitch.conf")}
        mounts[self.network.shared] = self.disk / "shared"
        for installed in map(Path, (ROOT, sys.prefix, sys.base_prefix)):
            if installed.is_relative_to("/tmp"):
                mounts[installed] = self.disk / installed.relative_to("/tmp")
        for target in mounts.values():
            if isinstance(target, Path):
                target.mkdir(parents=True, exist_ok=True)
        mounts[self.disk] = "/tmp"
        commands = [["mount", "--rbind", str(a), str(b)] for a, b in mounts.items()]
        fresh = ["/dev/shm", "/var/tmp"]
        if not self.network.folder.is_relative_to("/tmp"):
            fresh.insert(0, str(self.network.folder))
        commands += [["mount", "-t", "tmpfs", "none", folder] for folder in fresh]
        return "\n".join(map(shlex.join, commands))

    def start(self, script, output=None, **variables):
        """Runs bash in the home, in the background."""
        inside = enter(self.init.pid, "--net", "--uts", "--mount", "--pid")
        return psutil.Popen(
            [*inside, "bash", "-e", "-o", "pipefail", "-c", f"cd\n{script}"],
            env=self.env | variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=subprocess.STDOUT,
        )

    def run(self, script, succeeds=True, **variables):
        """Its output goes to a file, since a daemon that it leaves would keep a pipe open."""
        with (self.disk / "output").open("w+") as output:
            status = self.start(script, output, **variables).wait(900)
            Path(output.name).unlink()
            output.seek(0)
            text = output.read()
        assert succeeds is None or (status == 0) == succeeds, text
        return text

    def kill(self, *words):
        """Kills the processes that have these words in their command line, and their children."""
        ours, found = Path(f"/proc/{self.init.pid}/ns/pid").readlink(), []
        for process in psutil.process_iter():
            with contextlib.suppress(OSError, psutil.Error):
                here = Path(f"/proc/{process.pid}/ns/pid").readlink() == ours
                if here and set(words) <= {Path(word).name for word in process.cmdline()}:
                    found += [process, *process.children(recursive=True)]
        assert found, f"{words} is not running on {self.name}"
        for process in found:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()

    def cut_off(self):
        """Its packets vanish. Its processes live on, and no connection is closed."""
        self.network.ip(f"link set {self.name} nomaster")

    def power_off(self):
        if self.holder.poll() is None:
            self.network.ip(f"link delete {self.name}")
            self.holder.communicate()


class Network(contextlib.ExitStack):
    """The hosts, and the commands of the manual's page on clusters."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.shared = folder, folder / "shared"
        self.shared.mkdir()
        self.switch = boot(
            "unshare", "--map-root-user", "--net", "bash", "-c", "echo up; read -r _"
        )
        self.callback(self.switch.communicate)
        self.ip("link add lan up type bridge")
        blocks = re.findall(r"```sh\n(.*?)\n```", (ROOT / "docs/cluster.md").read_text(), re.S)
        self.manual = [block.splitlines() for block in blocks]
        self.variables, self.token = {}, None

    def ip(self, command):
        subprocess.run([*enter(self.switch.pid, "--net"), "ip", *command.split()], check=True)

    def host(self, name, **variables):
        host = Host(self, name, self.variables | variables)
        self.callback(host.power_off)
        if self.token:
            (host.home / ".ray").mkdir(exist_ok=True)
            (host.home / ".ray/auth_token").write_bytes(self.token)
        return host

    def start_head(self, options=""):
        """Ray alone, without the tracking server."""
        head = self.host("head")
        head.run("\n".join(self.manual[0][:-1]) + f" {options}")
        self.token = (head.home / ".ray/auth_token").read_bytes()
        return head

    def join(self, name, options="--num-cpus 1", **variables):
        node = self.host(name, **variables)
        node.run(f"{self.manual[1][0]} {options}")
        return node

    @staticmethod
    def wait_for(condition, seconds=600):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.5)
        return found


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("hosts")) as network:
        yield network
