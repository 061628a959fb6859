"""A model as it would be deployed: exported, then scored and timed as that very file."""

import shutil
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from mlflow.entities.model_registry import ModelVersion

from pipeline.config.params import Timing
from pipeline.dependencies import code_digest
from pipeline.latency.timing import time_models
from pipeline.project.folder import Project
from pipeline.release.exports import Exports
from pipeline.release.record import Point
from pipeline.release.registry import fetch
from pipeline.release.versions import Versions
from scnet.data.held_out import held_out
from scnet.data.shards import Dataset
from scnet.evaluation.bootstrap import Resampled, resample
from scnet.evaluation.coco import match
from scnet.evaluation.evaluate import Evaluation, describe, detect_split, labelled_truth
from scnet.files import digest
from scnet.inference.detector import load
from scnet.inference.latency import Latency
from scnet.model.card import WEIGHTS, ModelCard, read_card, write_card

# Timing takes a second for each model, within these limits. A shared machine can stay busy for
# several seconds.
TIMING_SECONDS = 5, 20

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
    card: ModelCard  # of `deployed`
    detections: np.ndarray
    evaluation: Evaluation
    resampled: Resampled
    scoring_seconds: float

    @property
    def ap(self) -> float:
        return self.evaluation.metrics["ap"]


class Candidates:
    """Makes the candidates of one release. `scratch` is a folder that lasts as long as they do."""

    def __init__(self, project: Project, versions: Versions, scratch: Path) -> None:
        self._versions, self._scratch = versions, scratch
        self._dataset, self._release = Dataset(project.dataset), project.params.release
        self._exports = Exports(self._dataset, self._release.format, scratch)
        self._code = code_digest(*_DEPLOYED_CODE)

    def of_version(self, version: ModelVersion, scored: Sequence[Candidate]) -> Candidate:
        """The candidate of an earlier version, unless it is one of those `scored` already.

        If its format is not the one asked for, it is exported.
        """
        client, release = self._versions.client, self._release
        card, trained = read_card(fetch(client, version)), fetch(client, version, trained=True)
        was_int8 = card.precision == "int8"
        int8 = was_int8 and release.format != "torch" if release.int8 is None else release.int8
        key = self._key(trained, int8)
        if same := next((candidate for candidate in scored if candidate.key == key), None):
            return same
        known = version if (card.runtime, was_int8) == (release.format, int8) else None
        deployed = self._scratch / f"version-{version.version}"
        return self.prepare(trained, deployed, int8, {}, version.run_id, known)

    def _key(self, trained: Path, int8: bool) -> str:
        card = asdict(replace(read_card(trained), threshold=0.0, metrics={}))
        weights, data = (trained / WEIGHTS).read_bytes(), self._dataset.fingerprint
        return digest(weights, card, data, self._release.format, int8, self._code)

    def prepare(
        self,
        trained: Path,
        deployed: Path,
        int8: bool,
        settings: dict[str, Any],
        run_id: str | None,
        version: ModelVersion | None = None,
    ) -> Candidate:
        """Put the model `trained` in the folder `deployed`, and score it on validation.

        One that is registered already is fetched, not exported again, so its figures are those of
        the file that the registry serves.
        """
        key = self._key(trained, int8)
        if version := version or self._versions.find(key):
            shutil.copytree(fetch(self._versions.client, version), deployed)
        else:
            self._exports.write(trained, deployed, int8=int8)
        started = time.monotonic()
        detections, result, resampled = score_split(deployed, self._dataset, "val")
        card, seconds = read_card(deployed), time.monotonic() - started
        if not version:
            card = replace(card, threshold=result.threshold, metrics=result.metrics)
            write_card(deployed, card)
        return Candidate(
            deployed.name, settings, run_id, trained, deployed, key, version,
            card, detections, result, resampled, seconds,
        )  # fmt: skip


def score_split(
    model: Path, dataset: Dataset, split: str
) -> tuple[np.ndarray, Evaluation, Resampled]:
    """A model's boxes on the split's images that it has not trained on, and their scores."""
    dataset = held_out(dataset, split, model)
    detections = detect_split(load(model), dataset, split)
    scored = match(labelled_truth(dataset, split), detections)
    return detections, describe(scored), resample(scored)


def time_candidates(candidates: Sequence[Candidate], timing: Timing) -> list[Point]:
    """Each candidate's point. Those of one shape share a timing, so noise cannot set them apart."""
    shapes = [
        (card.spec.deployed(), card.size, card.tiles, card.precision, card.nms, len(card.classes))
        for card in (candidate.card for candidate in candidates)
    ]
    best_last = sorted(zip(shapes, candidates, strict=True), key=lambda pair: pair[1].ap)
    timed = {shape: candidate.deployed for shape, candidate in best_last}
    measured = time_models([*timed.values()], timing, float(np.clip(len(timed), *TIMING_SECONDS)))
    latencies = dict(zip(timed, measured, strict=True))
    return [_point(c, latencies[shape]) for c, shape in zip(candidates, shapes, strict=True)]


def _point(candidate: Candidate, latency: Latency) -> Point:
    return Point(
        name=candidate.name,
        ap=candidate.ap,
        latency_ms=latency.paced_ms,
        latency={k: v for k, v in latency.figures().items() if isinstance(v, float)},
        hardware=latency.hardware,
        runtime=latency.runtime,
        size=candidate.card.size,
        threshold=candidate.card.threshold,
        metrics=candidate.evaluation.metrics,
        intervals=candidate.resampled.intervals(),
        settings=candidate.settings,
    )
