"""Carries finished jobs and studies to a clone of the project, through the stages' outputs.

DVC does not track `.scnet/state/`. So an output lists the state that it came from, and a clone
rebuilds that state from it, instead of training the same things again.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pipeline.cluster.storage import Storage
from pipeline.project.folder import Project
from scnet.files import check_format, read_json, write_json

FORMAT_VERSION = 1
STATE = "state.json"
_JOB_RECORDS = ("identity.json", "progress.json", "outcome.json")


def write_state(
    out: Path,
    storage: Storage,
    jobs: Mapping[str, str | None],
    study: tuple[str, dict[str, Any]] | None = None,
) -> None:
    """List the state behind the output `out`.

    Args:
        jobs: For each job's name in the storage, the folder in `out` with its model, if any.
        study: The name of a study's file in the storage, and its content.
    """
    listed = {
        name: {
            "model": model,
            "records": {file: (storage.state / name / file).read_json() for file in _JOB_RECORDS},
        }
        for name, model in jobs.items()
    }
    write_json(out / STATE, {"format_version": FORMAT_VERSION, "jobs": listed, "study": study})


def restore_state(project: Project) -> None:
    """Add the state of outputs that are new here. With `cluster.storage` it is shared already."""
    outs = project.backbone, project.budget, project.trained, project.search, project.finalists
    for out in outs:
        if not project.shared and (out / STATE).is_file() and not project.has_seen(out / STATE):
            with project.lock("state"):
                _restore(out, project.storage)
            project.mark_seen(out / STATE)


def _restore(out: Path, storage: Storage) -> None:
    content = read_json(out / STATE)
    check_format(content.get("format_version"), FORMAT_VERSION, out / STATE)
    name, study = content["study"] or ("", None)
    if study and not _extends(study, (storage.state / name).read_json()):
        return
    for job, saved in content["jobs"].items():
        home = storage.state / job
        if saved["model"] and not (home / "model").is_whole():
            (home / "model").send(out / saved["model"])
        if (home / "outcome.json").read() is None:
            for file, record in saved["records"].items():
                if record is not None:
                    (home / file).write_json(record)
    if study:
        (storage.state / name).write_json(study)


def _extends(study: dict[str, Any], ours: dict[str, Any] | None) -> bool:
    """Whether `study` has all our trials and more. If the two have parted ways, ours goes on."""
    if ours is None:
        return True
    known, pulled = ([(t["name"], t["settings"]) for t in s["trials"]] for s in (ours, study))
    is_longer = len(pulled) > len(known) and pulled[: len(known)] == known
    return is_longer and ours["identity"] == study["identity"]
