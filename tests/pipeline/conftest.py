"""Running scnet as its users do: installed, from a shell, with the manual's own commands."""

import contextlib
import os
import re
import shutil
import socket
import subprocess
import sys
import sysconfig
import time
from importlib import metadata
from pathlib import Path

import psutil
import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
SOURCE = "scnet pipeline conf pyproject.toml README.md LICENSE dvc.yaml params.yaml".split()  # noqa: SIM905
SOURCE += [".dvcignore", ".gitignore", ".dvc/config", ".dvc/.gitignore"]
AUTHOR = {f"GIT_{who}_{what}": "a" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}


class Shell:
    """Runs bash in `folder`, with a home of its own. What it leaves running ends with `close`."""

    def __init__(self, folder, scripts=None, **variables):
        own = ("MLFLOW_TRACKING", "MLFLOW_REGISTRY", "RAY_ADDRESS", "AWS_", "XDG_", "PYTHONPATH")
        self.env = {name: value for name, value in os.environ.items() if not name.startswith(own)}
        path = [*filter(None, [scripts]), sysconfig.get_path("scripts"), os.environ["PATH"]]
        self.env |= AUTHOR | {"PATH": os.pathsep.join(map(str, path)), "HOME": str(folder)}
        self.env |= {"no_proxy": "127.0.0.1", "DVC_SITE_CACHE_DIR": str(folder / "dvc")} | variables
        self.folder, self.prefix, self.started, self.ports = folder, [], [], {}

    def without_root(self):
        if os.geteuid() == 0:
            self.prefix = ["unshare", "--user", "--map-user=65534", "--map-group=65534"]
        return self

    def run(self, script, succeeds=True, **variables):
        done = subprocess.run(
            [*self.prefix, "bash", "-e", "-o", "pipefail", "-c", script],
            cwd=self.folder,
            env=self.env | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=900,
        )
        assert (done.returncode == 0) == succeeds, done.stdout
        return done.stdout

    def start(self, script, port=None, folder=None, **variables):
        """In the background. With `port`, as the manual numbers it, this waits for a server."""
        command = [*self.prefix, "bash", "-e", "-c", script]
        process = psutil.Popen(command, cwd=folder or self.folder, env=self.env | variables)
        self.started.append(process)

        def listens():
            assert process.poll() is None, script
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", self.port(port))) == 0

        if port:
            self.wait_for(listens)
        return process

    def port(self, number):
        """A free port in place of the manual's."""
        if number not in self.ports:
            with socket.socket() as probe:
                probe.bind(("127.0.0.1", 0))
                self.ports[number] = probe.getsockname()[1]
        return self.ports[number]

    def blocks(self, page):
        """A page's blocks of commands."""
        text = (ROOT / "docs" / page).read_text()
        text = re.sub(r"\b(5000|5001|6379|8265)\b", lambda m: str(self.port(int(m[0]))), text)
        return re.findall(r"```sh\n(.*?)```", text, re.S)

    @staticmethod
    def wait_for(condition, seconds=300):
        deadline = time.monotonic() + seconds
        while not (found := condition()):
            assert time.monotonic() < deadline
            time.sleep(0.5)
        return found

    @staticmethod
    def kill(process):
        """With all that it started, and no warning."""
        with contextlib.suppress(psutil.NoSuchProcess):
            for member in [process, *process.children(recursive=True)]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()

    def close(self):
        for process in self.started:
            self.kill(process)


@pytest.fixture(scope="module")
def new_shell(tmp_path_factory):
    with contextlib.ExitStack() as shells:

        def make(*arguments, **variables):
            shell = Shell(tmp_path_factory.mktemp("a home"), *arguments, **variables)
            return shells.enter_context(contextlib.closing(shell))

        yield make


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """A git repository of the source as it is now."""
    folder = tmp_path_factory.mktemp("checkout")
    (folder / ".dvc").mkdir()
    for name in SOURCE:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, folder / name)
    Shell(folder).run("git init --quiet && git add . && git commit --quiet -m Source")
    return folder


def required_by(requirements, extra=""):
    """The installed distributions that pip would bring for `requirements`, by name and extra."""
    found, waiting = {}, [(line, extra) for line in requirements]
    while waiting:
        line, extra = waiting.pop()
        needed = Requirement(line)
        if needed.marker is None or needed.marker.evaluate({"extra": extra}):
            for key in {(needed.name, own) for own in ("", *needed.extras)} - found.keys():
                found[key] = metadata.distribution(needed.name)
                waiting += [(own, key[1]) for own in found[key].requires or ()]
    return found.values()


@pytest.fixture(scope="module")
def install(checkout, tmp_path_factory):
    """Installs scnet in a new environment, with links to only the packages that it requires."""

    def scripts_from(kind, extra="all"):
        folder = tmp_path_factory.mktemp("an environment")
        subprocess.run([sys.executable, "-m", "venv", "--without-pip", folder], check=True)
        (packages,) = folder.glob("lib/*/site-packages")
        (packages / "borrowed.pth").write_text(str(Path(pytest.__file__).parents[1]))
        pip = "bin/python -m pip --quiet {} --no-deps --no-index --no-build-isolation"
        if kind == "wheel":
            Shell(folder).run(f"{pip.format('wheel')} {checkout}")
        source = "scnet-*.whl" if kind == "wheel" else f"git+{checkout.as_uri()}"
        Shell(folder).run(f"{pip.format('install')} --ignore-installed {source}")
        assert (packages / "scnet/conf/cluster/kuberay.yaml").exists()
        (packages / "borrowed.pth").unlink()
        (own,) = metadata.distributions(path=[str(packages)])
        lines = [line for line in own.requires if not line.startswith("scnet")]
        for needed in required_by(lines, extra):
            for name in {file.parts[0] for file in needed.files} - {"..", "__pycache__"}:
                if not (packages / name).exists():
                    (packages / name).symlink_to(needed.locate_file(name))
            for entry in needed.entry_points.select(group="console_scripts"):
                script = folder / "bin" / entry.name
                call = f"import sys, {entry.module}; sys.exit({entry.module}.{entry.attr}())"
                script.write_text(f"#!/bin/sh\nexec '{folder}/bin/python' -Pc '{call}' \"$@\"\n")
                script.chmod(0o755)
        return folder / "bin"

    return scripts_from


@pytest.fixture(scope="session")
def shrink():
    """Changes a project's params.yaml by dotted keys, with its lengths in epochs."""
    from ruamel.yaml import YAML

    def change(root, changes):
        params = YAML(typ="safe").load(root / "params.yaml")
        for section in (
            *map(params.get, ("pretrain", "train", "finalists")),
            params["search"]["trial"],
        ):
            section |= {"minutes": None, "epochs": 1}
        params["release"]["int8"] = False
        if "accurate" in params:  # a project of the first release has none
            params["accurate"]["encoder"] = None
        for key, value in ({"model.width": 0.25, "train.size": 64} | changes).items():
            *parents, last = key.split(".")
            section = params
            for parent in parents:
                section = section[parent]
            section[last] = value
        YAML(typ="safe").dump(params, root / "params.yaml")

    return change
