"""Detections as a COCO results file, which the COCO server and `scnet score` read."""

from pathlib import Path
from typing import Any

import numpy as np

from scnet.files import json_list, read_json


def write_results(path: Path, rows: np.ndarray, truth: Path) -> None:
    """Write the (K, 7) rows of `detect_split` with the ids that the dataset's source uses.

    `truth` is the prepared split's COCO file, which notes each id that preparation replaced.
    """
    content = read_json(truth)
    images, categories = _source_ids(content["images"]), _source_ids(content["categories"])
    with json_list(path) as append:
        for row in rows:
            image, *box, score, category = row.tolist()
            record = {
                "image_id": images[int(image)],
                "category_id": categories[int(category)],
                "bbox": [round(value, 3) for value in box],
                "score": round(score, 6),
            }
            append(record)


def _source_ids(records: list[dict[str, Any]]) -> dict[int, int | str]:
    return {record["id"]: record.get("source_id", record["id"]) for record in records}
