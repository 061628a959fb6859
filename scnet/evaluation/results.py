"""Detections as a COCO results file, which the COCO server and `scnet score` read."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from scnet.files import read_json, staged_file


def write_results(path: Path, rows: np.ndarray, truth: Path) -> None:
    """Write the (K, 7) rows of `detect_split` with the ids that the dataset's source uses.

    `truth` is the prepared split's COCO file, which notes each id that preparation replaced.
    """
    content = read_json(truth)
    images, categories = _source_ids(content["images"]), _source_ids(content["categories"])
    with staged_file(path) as staging, staging.open("w", encoding="utf-8") as file:
        file.write("[")
        for place, row in enumerate(rows):  # one at a time: test-dev has two million
            image, *box, score, category = row.tolist()
            record = {
                "image_id": images[int(image)],
                "category_id": categories[int(category)],
                "bbox": [round(value, 3) for value in box],
                "score": round(score, 6),
            }
            file.write(("\n" if place == 0 else ",\n") + json.dumps(record, separators=(",", ":")))
        file.write("\n]\n")


def _source_ids(records: list[dict[str, Any]]) -> dict[int, int | str]:
    return {record["id"]: record.get("source_id", record["id"]) for record in records}
