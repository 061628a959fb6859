"""A model as it would be deployed: exported, then scored and timed as that very file."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from pipeline.config.params import Release, Timing
from pipeline.dependencies import code_digest
from pipeline.latency.timing import time_models
from pipeline.project.folder import Project
from pipeline.release.record import Point
from pipeline.release.registry import fetch
from pipeline.release.versions import Versions
from scnet.data.held_out import copy_record, held_out
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import Evaluation, detect_split, summarise
from scnet.files import digest
from scnet.inference.detector import load
from scnet.inference.latency import Latency
from scnet.model.card import CARD, WEIGHTS, read_card, write_card

TIMING_SECONDS = 20.0  # a shared machine can stay busy for several

# After a change to this code, the same weights are registered as a new version.
_DEPLOYED_CODE = ("scnet.inference.detector", "scnet.inference.export")


@dataclass(frozen=True)
class Candidate:
    name: str
    settings: dict[str, Any]
    run_id: str | None  # the run that trained it
    trained: Path
    deployed: Path
    key: str  # equal for the same weights, data, format and code
    version: ModelVersion | None  # the one that holds `deployed`, if it is registered already
    detections: np.ndarray
    evaluation: Evaluation

    @property
    def ap(self) -> float:
        return self.evaluation.metrics["ap"]


def prepare_candidate(
    project: Project, finalist: Mapping[str, Any], versions: Versions, out: Path
) -> Candidate:
    """Put a line of `finalists.json` in a folder under `out`, and score it on validation.

    A finalist that is registered already is fetched, not exported again, so its figures are
    those of the file that the registry serves.
    """
    name, settings, run_id = finalist["name"], finalist["settings"], finalist["run_id"]
    return _prepare(project, versions, project.finalists / name, out / name, settings, run_id)


def prepare_version(
    project: Project, version: ModelVersion, versions: Versions, out: Path
) -> Candidate:
    """The same for an earlier version. If its format is not the one asked for, it is exported."""
    card, release = read_card(fetch(versions.client, version)), project.params.release
    is_usable = (card.runtime, card.precision == "int8") == (release.format, release.int8)
    trained = fetch(versions.client, version, trained=True)
    deployed = out / f"version-{version.version}"
    known = version if is_usable else None
    return _prepare(project, versions, trained, deployed, {}, version.run_id, known)


def _prepare(
    project: Project,
    versions: Versions,
    trained: Path,
    deployed: Path,
    settings: dict[str, Any],
    run_id: str | None,
    version: ModelVersion | None = None,
) -> Candidate:
    dataset = Dataset(project.dataset)
    key = version_key(trained, dataset, project.params.release)
    if version := version or versions.find(key):
        shutil.copytree(fetch(versions.client, version), deployed)
    else:
        _export(trained, deployed, dataset, project.params.release)
    dataset = held_out(dataset, "val", deployed)
    detections = detect_split(load(deployed), dataset, "val")
    result = summarise(dataset, "val", detections)
    if not version:
        card = replace(read_card(deployed), threshold=result.threshold, metrics=result.metrics)
        write_card(deployed, card)
    return Candidate(
        deployed.name, settings, run_id, trained, deployed, key, version, detections, result
    )


def time_candidates(candidates: Sequence[Candidate], timing: Timing) -> list[Point]:
    """Each candidate's point. Those of one shape share a timing, so noise cannot set them apart."""
    cards = [read_card(candidate.deployed) for candidate in candidates]
    shapes = [(card.spec.deployed(), card.size, card.nms, len(card.classes)) for card in cards]
    best_last = sorted(zip(shapes, candidates, strict=True), key=lambda pair: pair[1].ap)
    timed = {shape: candidate.deployed for shape, candidate in best_last}
    measured = time_models([*timed.values()], timing, TIMING_SECONDS)
    latencies = dict(zip(timed, measured, strict=True))
    return [_point(c, latencies[shape]) for c, shape in zip(candidates, shapes, strict=True)]


def version_key(trained: Path, dataset: Dataset, release: Release) -> str:
    card = replace(read_card(trained), threshold=0.0, metrics={})
    weights = (trained / WEIGHTS).read_bytes()
    code = code_digest(*_DEPLOYED_CODE)
    return digest(weights, asdict(card), dataset.fingerprint, asdict(release), code)


def _export(trained: Path, deployed: Path, dataset: Dataset, release: Release) -> None:
    if release.format == "torch":
        deployed.mkdir()
        for name in (CARD, WEIGHTS):
            shutil.copyfile(trained / name, deployed / name)
        copy_record(trained, deployed)
        return
    from scnet.inference.export import export  # brings PyTorch, which a rerun does without

    images = dataset.split("train")  # never validation, which would flatter an INT8 model
    export(trained, deployed, release.format, calibration=images if release.int8 else None)


def _point(candidate: Candidate, latency: Latency) -> Point:
    card = read_card(candidate.deployed)
    return Point(
        name=candidate.name,
        ap=candidate.ap,
        latency_ms=latency.paced_ms,
        latency={k: v for k, v in latency.figures().items() if isinstance(v, float)},
        hardware=latency.hardware,
        runtime=latency.runtime,
        size=card.size,
        threshold=card.threshold,
        metrics=candidate.evaluation.metrics,
        settings=candidate.settings,
    )
