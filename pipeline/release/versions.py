"""Registering detectors with MLflow, and moving the aliases."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator, Sequence
from importlib import metadata
from pathlib import Path

import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

import scnet
from pipeline.frontier import fits
from pipeline.release.record import Point
from pipeline.release.registry import DEPLOYED, TRAINED, fetch, version_uri
from scnet.errors import UserError
from scnet.files import digest
from scnet.model.card import read_card
from scnet.progress import say

CHAMPION = "champion"

_PACKAGES = (
    "mlflow",
    "pandas",
    "numpy",
    "opencv-python-headless",
    "pillow",
    "tifffile",
    "imagecodecs",
)
_RUNTIME_PACKAGES = {
    "openvino": ("openvino",),
    "onnx": ("onnxruntime",),
    "torch": ("torch", "torchvision", "safetensors", "timm"),
}


class Versions:
    """The versions of one registered model that were scored on one dataset."""

    def __init__(self, client: MlflowClient, name: str, dataset_fingerprint: str) -> None:
        self.client, self.name, self.dataset = client, name, dataset_fingerprint
        try:
            client.create_registered_model(name, description="SCNet detectors, by scnet's search.")
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

    def find(self, key: str) -> tuple[ModelVersion, Path] | None:
        """The version that was registered under `key`, and its deployed folder."""
        for version in self._all():
            if version.tags.get("scnet.key") == key and (folder := self._folder(version)):
                return version, folder
        return None

    def register(self, key: str, deployed: Path, trained: Path, run_id: str) -> ModelVersion:
        """The version for `key`. If there is none, the model is stored with the run and added."""
        if found := self.find(key):
            return found[0]
        place = f"models/{key}"
        with tempfile.TemporaryDirectory() as scratch:
            save_servable(Path(scratch, "model"), deployed, trained)
            self.client.log_artifacts(run_id, str(Path(scratch, "model")), place)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{place}"
        tags = {"scnet.key": key, "scnet.dataset": self.dataset}
        return self.client.create_model_version(self.name, source, run_id, tags)

    def describe(self, version: ModelVersion, point: Point) -> None:
        """Tag a version with its latest measurements."""
        tags = {
            "name": point["name"],
            "ap": point["ap"],
            "ap50": point["metrics"]["ap50"],
            "latency_ms": point["latency_ms"],
            "latency_p95_ms": point["latency"]["paced_p95_ms"],
            "hardware": point["hardware"],
            "runtime": point["runtime"],
            "size": point["size"],
        }
        if "test" in point:
            tags["test_ap"] = point["test"]["ap"]
        for name, value in tags.items():
            self.client.set_model_version_tag(self.name, version.version, name, str(value))

    def set_alias(self, alias: str, version: ModelVersion) -> None:
        self.client.set_registered_model_alias(self.name, alias, version.version)

    def promote(
        self, challenger: ModelVersion, point: Point, budget_ms: float | None
    ) -> ModelVersion | None:
        """Give `champion` to the best version that fits, the challenger if equal, and return it.

        An earlier version competes if it fitted the budget on this hardware, or if it once won here
        at this very budget: noise in a later timing must not hand the alias to a worse model.
        """
        won = f"scnet.champion_at.{float(budget_ms or 0)}.{digest(point['hardware'])}"

        def competes(tags: dict[str, str]) -> bool:
            timed_here = budget_ms is None or tags.get("hardware") == point["hardware"]
            return won in tags or (timed_here and fits(float(tags["latency_ms"]), budget_ms))

        fitting = challenger if fits(point["latency_ms"], budget_ms) else None
        to_beat = point["ap"] if fitting else -1
        better = [v for v in self._all() if float(v.tags.get("ap", -1)) > to_beat]
        better.sort(key=lambda version: -float(version.tags["ap"]))
        winner = next((v for v in better if competes(v.tags) and self._folder(v)), fitting)
        if winner is None:
            return None
        self.client.set_model_version_tag(self.name, winner.version, won, point["hardware"])
        self.set_alias(CHAMPION, winner)
        return winner

    def champion(self) -> str | None:
        """The URI of the version that holds the alias."""
        number = self.client.get_registered_model(self.name).aliases.get(CHAMPION)
        return f"models:/{self.name}/{number}" if number else None

    def _all(self) -> Iterator[ModelVersion]:
        query = f"name = '{self.name}' AND tags.`scnet.dataset` = '{self.dataset}'"
        page = self.client.search_model_versions(query)
        yield from page
        while page.token:
            page = self.client.search_model_versions(query, page_token=page.token)
            yield from page

    def _folder(self, version: ModelVersion) -> Path | None:
        """A version's files. Local ones can be gone, as after a project has moved."""
        try:
            return fetch(self.client, version)
        except UserError:
            if not str(version.source).startswith(("file:", "/")):
                raise  # a server that is down is no reason to replace a version
            say(f"The files of {version_uri(version)} are gone, so it is passed over.")
            return None


def save_servable(out: Path, deployed: Path, trained: Path) -> None:
    """Write an MLflow model that holds its own copy of `scnet`, and no pickle."""
    card = read_card(deployed)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        folders = {DEPLOYED: deployed} | ({} if card.runtime == "torch" else {TRAINED: trained})
        # MLflow names each artifact after its folder.
        artifacts = {name: shutil.copytree(f, f"{scratch}/{name}") for name, f in folders.items()}
        mlflow.pyfunc.save_model(
            str(out),
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts=artifacts,
            code_paths=[str(Path(scnet.__file__).parent)],
            signature=_signature(card.threshold),
            pip_requirements=_pinned((*_PACKAGES, *_RUNTIME_PACKAGES[card.runtime])),
        )


def _signature(threshold: float) -> ModelSignature:
    outputs = [
        ColSpec(Array(Array(DataType.double)), "boxes"),
        ColSpec(Array(DataType.double), "scores"),
        ColSpec(Array(DataType.long), "labels"),
        ColSpec(Array(DataType.string), "names"),
    ]
    return ModelSignature(
        inputs=Schema([ColSpec(DataType.binary, "image")]),
        outputs=Schema([*outputs]),
        params=ParamSchema([ParamSpec("threshold", DataType.double, float(threshold))]),
    )


def _pinned(packages: Sequence[str]) -> list[str]:
    """Requirements at the installed versions, without local labels such as "+cpu"."""
    return [f"{name}=={metadata.version(name).partition('+')[0]}" for name in packages]
