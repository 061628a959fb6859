"""What the `release` stage leaves beside its model folders, for the `report` stage to read."""

from pathlib import Path
from typing import Any, NotRequired, TypedDict

from scnet.files import check_format, read_json, write_json

FORMAT_VERSION = 1
RECORD = "release.json"
DETECTIONS = "detections.npy"  # the featured point's rows on the validation split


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
    # Only points on the frontier are kept and registered.
    model: NotRequired[str]  # its folder, from the project's root
    uri: NotRequired[str]
    aliases: NotRequired[list[str]]
    test: NotRequired[dict[str, float]]


class ReleaseRecord(TypedDict):
    name: str  # of the registered model
    budget_ms: float | None
    frontier: list[Point]  # fastest first
    dominated: list[Point]
    featured: str  # the champion, or else the best point within the budget, or the nearest to it
    notes: list[str]  # what the user must know about `champion`, or a finalist that is left out


def featured(record: ReleaseRecord) -> Point:
    return next(point for point in record["frontier"] if point["name"] == record["featured"])


def write_record(folder: Path, record: ReleaseRecord) -> None:
    write_json(folder / RECORD, {"format_version": FORMAT_VERSION, **record})


def read_record(folder: Path) -> ReleaseRecord:
    content = read_json(folder / RECORD)
    check_format(content.pop("format_version", None), FORMAT_VERSION, folder / RECORD)
    return content
