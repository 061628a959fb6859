"""Makes a project from the repository's own dvc.yaml, params.yaml and conf/."""

import io
import shutil
import subprocess
from itertools import islice
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.config.sources import check_watchable
from pipeline.project.dvc_cli import use_git
from pipeline.project.dvc_yaml import add_budget_stage, write_stages
from pipeline.project.folder import TEMPLATE
from pipeline.project.installed import LINKS, link_code
from scnet.config.presets import CONF, dotted, read_yaml
from scnet.data.tree import walk
from scnet.errors import UserError, suggest

PRESETS = ("demo", "coco")
LOOSE_FILES = 20_000  # DVC hashes a source of fewer files itself; the `watch` stage takes the rest
_DATA = "/data/*\n!/data/*.dvc"  # `dvc add data/NAME` needs git to see data/NAME.dvc
_IGNORED = ("/outputs/", "/.scnet/", _DATA, "/mlflow.db*", "/mlartifacts/")
_DVC_IGNORED = ("/config.local", "/tmp", "/cache")


def create_project(
    root: Path,
    preset: str,
    data: Path | None,
    pretrain: Path | None,
    budget_ms: float | None = None,
    minutes: float | None = None,
) -> None:
    """Nothing is written unless everything can be, and no file of the user's is replaced."""
    sources = _changes(root, data, pretrain)
    large = {key: path for key, path in sources.items() if _is_large(root / path)}
    changes = sources | {key: _preset_for(key) for key in large} | {"latency_budget_ms": budget_ms}
    params = _params(preset, changes, minutes)
    names = ("dvc.yaml", "params.yaml", "conf", "outputs", "reports", ".dvc", ".dvcignore", LINKS)
    if root.exists() and not root.is_dir():
        raise UserError(f"{root} is a file. Name a folder for the project.")
    if taken := [name for name in names if (root / name).exists()]:
        raise UserError(f"{root} already has {', '.join(taken)}. Name another folder.")
    root.mkdir(parents=True, exist_ok=True)
    shutil.copytree(CONF, root / "conf", ignore=shutil.ignore_patterns("project"))
    shutil.copyfile(TEMPLATE / ".dvcignore", root / ".dvcignore")
    (root / "params.yaml").write_text(params, "utf-8")
    for key, path in large.items():
        YAML().dump({"path": path}, root / _preset_for(key))
    write_stages(root, watch=bool(large) or preset == "coco")
    add_budget_stage(root)
    with (root / ".gitignore").open("a", encoding="utf-8", newline="\n") as ignored:
        ignored.write("\n".join(("", *_IGNORED, "")))
    _init_dvc(root)
    settle(root)


def _changes(root: Path, data: Path | None, pretrain: Path | None) -> dict[str, Any]:
    changes = {}
    for key, option, path in (("data", "--data", data), ("pretrain", "--pretrain", pretrain)):
        if path is None:
            continue
        path, home = path.resolve(), root.resolve()
        if not path.exists():
            raise UserError(f"{option}: {path} does not exist.")
        if home.is_relative_to(path):
            raise UserError(f"The project cannot lie inside its dataset {path}.")
        check_watchable(path, option)
        inside = path.is_relative_to(home)
        changes[f"{key}.source"] = (path.relative_to(home) if inside else path).as_posix()
    return changes


def _is_large(source: Path) -> bool:
    source = source.resolve()
    return source.is_dir() and any(islice(walk(source), LOOSE_FILES, None))


def _preset_for(key: str) -> str:
    return f"conf/data/my-{key.removesuffix('.source')}.yaml"


def _params(preset: str, given: dict[str, Any], minutes: float | None) -> str:
    """The template with the preset's values and the user's, and with its comments."""
    if preset not in PRESETS:
        raise UserError(f"There is no preset {preset!r}. {suggest(preset, PRESETS)}")
    if preset == "coco" and minutes:
        raise UserError("The coco preset has the paper's epochs, so it takes no --minutes.")
    name = "own-data" if preset == "demo" and "data.source" in given else preset
    changes = {} if name == "demo" else _preset(name)
    if minutes or name == "own-data":
        changes |= _preset("budget") | ({"minutes": minutes} if minutes else {})
    yaml = YAML()
    yaml.width = 4096
    yaml.representer.add_representer(
        type(None), lambda dumper, _: dumper.represent_scalar("tag:yaml.org,2002:null", "null")
    )
    params = yaml.load(TEMPLATE / "params.yaml")
    for key, value in (changes | given).items():
        *parents, last = key.split(".")
        section = params
        for parent in parents:
            section = section[parent]
        if last in section:
            section[last] = value
        else:  # the blank line that ends a section belongs to its last key
            section.insert(len(section) - 1, last, value)
    yaml.dump(params, text := io.StringIO())
    return text.getvalue()


def _preset(name: str) -> dict[str, Any]:
    return dotted(read_yaml(CONF / f"project/{name}.yaml"))


def _init_dvc(root: Path) -> None:
    """Give the project git if there is git, since `dvc exp run` needs it. `dvc repro` does not."""
    (root / ".dvc").mkdir()
    (root / ".dvc" / ".gitignore").write_text("\n".join((*_DVC_IGNORED, "")), "utf-8")
    shutil.copyfile(TEMPLATE / ".dvc" / "config", root / ".dvc" / "config")
    if shutil.which("git") and not _is_versioned(root):
        subprocess.run(["git", "init", "--quiet"], cwd=root, check=True, capture_output=True)


def settle(root: Path) -> None:
    """Fit a new or a cloned project to this machine."""
    link_code(root)
    if shutil.which("git") and _is_versioned(root):
        use_git(root)


def upgrade_ignored(root: Path) -> None:
    """The first release had git ignore all of data/."""
    ignored = root / ".gitignore"
    if ignored.is_file() and (old := b"\n/.scnet/\n/data/\n") in (lines := ignored.read_bytes()):
        ignored.write_bytes(lines.replace(old, f"\n/.scnet/\n{_DATA}\n".encode()))


def _is_versioned(root: Path) -> bool:
    """Whether a git repository holds the project and does not ignore it."""
    check = subprocess.run(["git", "check-ignore", "dvc.yaml"], cwd=root, capture_output=True)
    return check.returncode == 1
