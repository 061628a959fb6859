"""A project's dvc.yaml: writing a new one, and upgrading one that an earlier scnet wrote."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from pipeline.dependencies import study_code, training_code
from pipeline.project.absent_sources import FROZEN, frozen_stages
from pipeline.project.allocation import ALLOCATION
from pipeline.project.folder import BUDGETED, TEMPLATE, Project
from pipeline.project.installed import LINKS
from scnet.config.presets import read_yaml
from scnet.files import staged_file

# The digest of the first release's training code, which is in the keys of its jobs and studies.
_FIRST_RELEASE = "b28e41941cf594b8"


def write_stages(root: Path, *, watch: bool) -> None:
    """DVC cannot switch `always_changed` by a parameter, so the `watch` stage is written in."""
    content = _yaml().load(TEMPLATE / "dvc.yaml")
    content["vars"][0]["code"] = LINKS
    if watch:
        outs = ["outputs/watched/data.json", "outputs/watched/pretrain.json"]
        stage = {"cmd": "scnet stage watch", "always_changed": True, "outs": outs}
        content["stages"].insert(0, "watch", stage)
        for name, out in zip(("prepare", "prepare_pretrain"), outs, strict=True):
            content["stages"][name]["deps"].insert(0, out)
    _write(root, content)


def add_budget_stage(root: Path) -> bool:
    """Add the `budget` stage if `params.yaml` has a time budget and `dvc.yaml` lacks the stage."""
    content = _yaml().load(root / "dvc.yaml")
    stages = content["stages"]
    if "budget" in stages or "train" not in stages:
        return False
    if not read_yaml(root / "params.yaml").get("minutes"):
        return False
    stage = {
        "cmd": "scnet stage budget",
        "params": [{"params.yaml": None}],
        "deps": ["outputs/dataset", "outputs/backbone", "conf/recipe", "outputs/code/budget.json"],
        "outs": ["outputs/budget"],
    }
    stages.insert(list(stages).index("train"), "budget", stage)
    for name in stages.keys() & BUDGETED:
        stages[name]["deps"].insert(0, f"outputs/budget/{ALLOCATION}")
    _write(root, content)
    return True


def upgrade_stages(root: Path) -> bool:
    """Replace the first release's lists of modules with the `hash_code` stage, if it has them.

    All else in the file stays. The project goes on using that release's checkpoints, trained
    models and studies, until the training code next changes.
    """
    if "hash_code" in read_yaml(root / "dvc.yaml").get("stages", ["hash_code"]):
        return False
    content, template = _yaml().load(root / "dvc.yaml"), read_yaml(TEMPLATE / "dvc.yaml")["stages"]
    for name in template.keys() & content["stages"].keys():
        deps = content["stages"][name].setdefault("deps", [])
        for place in reversed(range(len(deps))):
            if deps[place].startswith(("${code}/scnet/", "${code}/pipeline/")):
                del deps[place]
        deps.append(f"outputs/code/{name}.json")
    codes = training_code("classification"), training_code("detection"), study_code()
    meta = {"same_code": dict.fromkeys(codes, _FIRST_RELEASE)}
    content["stages"].insert(0, "hash_code", template["hash_code"] | {"meta": meta})
    _write(root, content)
    return True


def freeze_stages(project: Project, names: Collection[str]) -> None:
    """Freeze these stages, and thaw those that an earlier call froze."""
    content, frozen = _yaml().load(project.root / "dvc.yaml"), frozen_stages(project)
    if frozen == (wanted := set(names)):
        return
    for name in frozen - wanted:
        stage = content["stages"][name]
        del stage["frozen"], stage["meta"][FROZEN]
        if not stage["meta"]:
            del stage["meta"]
    for name in wanted:
        if not (stage := content["stages"][name]).get("frozen"):
            stage.insert(1, "meta", stage.get("meta", {}) | {FROZEN: True})
            stage.insert(1, "frozen", True)
    _write(project.root, content)


def _yaml() -> YAML:
    """Keeps comments, quotes and long lines."""
    yaml = YAML()
    yaml.indent(sequence=4, offset=2)
    yaml.preserve_quotes, yaml.width = True, 4096
    return yaml


def _write(root: Path, content: Any) -> None:
    with staged_file(root / "dvc.yaml") as staging:
        _yaml().dump(content, staging)
