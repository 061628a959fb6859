"""Registering detectors with MLflow, and moving the aliases."""

import shutil
import tempfile
import warnings
from collections.abc import Iterator, Mapping, Sequence
from importlib import import_module, metadata
from pathlib import Path
from typing import cast

import cv2
import mlflow.pyfunc
from mlflow import MlflowClient
from mlflow.entities.model_registry import ModelVersion
from mlflow.exceptions import MlflowException
from mlflow.models import ModelSignature
from mlflow.types import ColSpec, DataType, ParamSchema, ParamSpec, Schema
from mlflow.types.schema import Array

import scnet
from pipeline.frontier import best_within, latency_limit
from pipeline.platforms import local_path
from pipeline.release.record import CHAMPION, DATASET, KEY, Point, tags_of
from pipeline.release.registry import DEPLOYED, TRAINED, fetch
from scnet.errors import UserError
from scnet.files import digest
from scnet.model.card import read_card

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
    """The versions of one registered model. New ones are tagged with the dataset's fingerprint."""

    def __init__(self, client: MlflowClient, name: str, dataset_fingerprint: str) -> None:
        self.client, self.name, self.dataset = client, name, dataset_fingerprint
        try:
            client.create_registered_model(name, description="SCNet detectors, by scnet's search.")
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":
                raise

    def find(self, key: str) -> ModelVersion | None:
        """The version that was registered under `key`, if its files are still there."""
        return next(filter(self.folder, self._tagged(KEY, key)), None)

    def register(
        self,
        key: str,
        deployed: Path,
        trained: Path,
        run_id: str,
        tags: Mapping[str, str] | None = None,
    ) -> ModelVersion:
        """The version for `key`. If there is none, the model is stored with the run and added."""
        if found := self.find(key):
            return found
        place = f"models/{key}"
        with tempfile.TemporaryDirectory() as scratch:
            save_servable(Path(scratch, "model"), deployed, trained)
            self.client.log_artifacts(run_id, str(Path(scratch, "model")), place)
        source = f"{self.client.get_run(run_id).info.artifact_uri}/{place}"
        tags = {KEY: key, DATASET: self.dataset, **(tags or {})}
        return self.client.create_model_version(self.name, source, run_id, tags)

    def highest_number(self) -> int:
        query, order = f"name = '{self.name}'", ["version_number DESC"]
        return max(
            (int(v.version) for v in self.client.search_model_versions(query, 1, order)), default=0
        )

    def skip_to(self, number: int) -> None:
        """Give the next version this number, if it is free. MLflow never reuses a deleted one."""
        last = self.highest_number()
        while last < number - 1:
            last = int(self.client.create_model_version(self.name, "unused").version)
            self.client.delete_model_version(self.name, str(last))

    def describe(self, version: ModelVersion, point: Point) -> None:
        """Tag a version with its latest measurements."""
        for name, value in tags_of(point).items():
            self.client.set_model_version_tag(self.name, version.version, name, value)

    def set_alias(self, alias: str, version: ModelVersion) -> None:
        self.client.set_registered_model_alias(self.name, alias, version.version)

    def champion(self) -> ModelVersion | None:
        number = self.client.get_registered_model(self.name).aliases.get(CHAMPION)
        return self.client.get_model_version(self.name, number) if number else None

    def promote(self, version: ModelVersion, budget_ms: float | None, hardware: str) -> None:
        """Make it the champion, and record the budget that it met on this hardware."""
        won = _won_tag(budget_ms, hardware)
        self.client.set_model_version_tag(self.name, version.version, won, hardware)
        self.set_alias(CHAMPION, version)

    def has_won(self, version: ModelVersion | None, budget_ms: float | None, hardware: str) -> bool:
        return version is not None and _won_tag(budget_ms, hardware) in version.tags

    def best_within(self, budget_ms: float | None) -> ModelVersion | None:
        """Going by its tags, the most accurate version on this dataset that fits the budget."""
        points = [
            {"ap": float(v.tags["ap"]), "latency_ms": float(v.tags["latency_ms"]), "version": v}
            for v in self._tagged(DATASET, self.dataset)
            if {"ap", "latency_ms"} <= v.tags.keys()
        ]
        best = best_within(points, latency_limit(points, budget_ms))
        return cast(ModelVersion, best["version"]) if best else None

    def folder(self, version: ModelVersion, *, trained: bool = False) -> Path | None:
        """A version's model folder, or None if it was local and has been deleted."""
        try:
            return fetch(self.client, version, trained=trained)
        except UserError:
            if not local_path(str(version.source)):
                raise  # a server that is down is no reason to replace a version
            return None

    def _tagged(self, tag: str, value: str) -> Iterator[ModelVersion]:
        query = f"name = '{self.name}' AND tags.`{tag}` = '{value}'"
        page = self.client.search_model_versions(query)
        yield from page
        while page.token:
            page = self.client.search_model_versions(query, page_token=page.token)
            yield from page


def _won_tag(budget_ms: float | None, hardware: str) -> str:
    return f"scnet.won_at.{float(budget_ms or 0)}.{digest(hardware)}"


def save_servable(out: Path, deployed: Path, trained: Path) -> None:
    """Write an MLflow model that holds its own copy of `scnet`, and no pickle."""
    card = read_card(deployed)
    with tempfile.TemporaryDirectory() as scratch, warnings.catch_warnings():
        warnings.filterwarnings("ignore", ".*An input example was not provided")
        folders = {DEPLOYED: deployed} | ({} if card.runtime == "torch" else {TRAINED: trained})
        # MLflow names each artifact after its folder.
        artifacts = {name: shutil.copytree(f, f"{scratch}/{name}") for name, f in folders.items()}
        unused = shutil.ignore_patterns("*.safetensors", "__pycache__")  # the pretrained models
        code = shutil.copytree(scnet.__path__[0], f"{scratch}/scnet", ignore=unused)
        mlflow.pyfunc.save_model(
            str(out),
            python_model=str(Path(__file__).with_name("serving.py")),
            artifacts=artifacts,
            code_paths=[code],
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
    return [f"{name}=={_version(name).partition('+')[0]}" for name in packages]


def _version(package: str) -> str:
    # Other packages bring the same modules, such as opencv-python and onnxruntime-gpu.
    if package == "opencv-python-headless":
        return f"{cv2.__version__}.*"  # the package's version adds a build number
    if package == "onnxruntime":
        return import_module(package).__version__
    return metadata.version(package)
