"""What the `release` stage leaves beside its model folders, for the report and for clones."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from scnet.files import check_format, read_json, write_json

CHAMPION = "champion"
KEY, DATASET = "scnet.key", "scnet.dataset"  # tags of a version

FORMAT_VERSION = 1
RECORD = "release.json"
DETECTIONS = "detections.npy"  # the featured point's rows on the validation split
WEIGHTS = "weights"  # holds the PyTorch source of each model folder, under the same name


class Point(TypedDict):
    """A finalist, as measured on the file that would be deployed."""

    name: str
    ap: float  # on the validation split, like `metrics`
    latency_ms: float  # the median from image to boxes, with 30 ms between images
    latency: dict[str, float]
    hardware: str
    runtime: str
    size: int
    threshold: float
    metrics: dict[str, float]
    settings: dict[str, Any]  # how it differs from the base run
    # 95% intervals of ap, ap50 and ap75, as [low, high]. The first release of scnet wrote none.
    intervals: NotRequired[Mapping[str, Sequence[float]]]
    # Only points on the frontier are kept and registered.
    model: NotRequired[str]  # its folder, from the project's root
    uri: NotRequired[str]
    aliases: NotRequired[list[str]]
    test: NotRequired[dict[str, float]]
    test_intervals: NotRequired[Mapping[str, Sequence[float]]]
    gain_interval: NotRequired[Sequence[float]]  # of its AP less that of the next faster point


class StoredVersion(TypedDict):
    """What another copy of the project needs to register a version."""

    number: int
    folder: str
    aliases: list[str]
    tags: dict[str, str]


class ReleaseRecord(TypedDict):
    name: str  # of the registered model
    budget_ms: float | None
    frontier: list[Point]  # fastest first
    dominated: list[Point]
    featured: str  # the champion, or else the best point within the budget, or the nearest to it
    notes: list[str]  # on the latency budget
    # The first release of scnet wrote none of these.
    left_out: NotRequired[list[str]]  # a sentence on each model that was not trained or released
    verdict: NotRequired[str]  # who holds `champion`, and why
    defender: NotRequired[str | None]  # the key of the version that held it before
    versions: NotRequired[list[StoredVersion]]  # the frontier's, and the champion


def tags_of(point: Point) -> dict[str, str]:
    """A point's figures, as the tags of its version."""
    latency = point["latency"]
    tags = {
        "name": point["name"],
        "ap": point["ap"],
        "ap50": point["metrics"]["ap50"],
        "latency_ms": point["latency_ms"],
        "latency_p95_ms": latency.get("paced_p95_ms", latency["p95_ms"]),
        "hardware": point["hardware"],
        "runtime": point["runtime"],
        "size": point["size"],
    }
    if "test" in point:
        tags["test_ap"] = point["test"]["ap"]
    return {name: str(value) for name, value in tags.items()}


def featured(record: ReleaseRecord) -> Point:
    return next(point for point in record["frontier"] if point["name"] == record["featured"])


def write_record(folder: Path, record: ReleaseRecord) -> None:
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record})


def read_record(folder: Path) -> ReleaseRecord:
    content = read_json(folder / RECORD)
    check_format(content.pop("format_version", None), FORMAT_VERSION, folder / RECORD)
    return content
