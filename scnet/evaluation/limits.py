"""How many boxes an image may have, in prediction and in scoring. Both limits follow the data."""

import numpy as np

from scnet.data.shards import Dataset, Split
from scnet.model.card import ModelCard

COCO_LIMIT = 100
_ROOM = 3  # boxes for each object of the fullest image, so that false boxes push out no true one


def prediction_limit(dataset: Dataset) -> int:
    """The `max_detections` of a model that is trained on `dataset`."""
    most = max(most_objects(dataset.split(name)) for name in ("train", "val"))
    return max(ModelCard.max_detections, _ROOM * most)


def scoring_limit(most: int) -> int:
    """The boxes of an image that are scored, if no image has more than `most` objects."""
    return COCO_LIMIT if most <= COCO_LIMIT else _ROOM * most


def most_objects(split: Split) -> int:
    """The number of objects in the split's fullest image. Crowd regions do not count."""
    before = np.concatenate([[0], np.cumsum(~split.crowd)])
    return int(np.diff(before[split.box_starts]).max(initial=0))
