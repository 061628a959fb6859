"""The images that a model and its ancestors trained on, which are never scored as held out."""

import shutil
from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scnet.data.names import TRAIN, VAL
from scnet.data.shards import Dataset
from scnet.errors import UserError
from scnet.progress import say

TRAINED_ON = "trained_on.npy"  # in a model's folder: sorted image identities


def trained_on(model: Path | None) -> NDArray[np.uint64]:
    """The identities that the folder `model` records. An older model has no record."""
    if model is None or not (model / TRAINED_ON).exists():
        return np.empty(0, np.uint64)
    try:
        return np.asarray(np.load(model / TRAINED_ON), np.uint64)
    except ValueError, EOFError:
        raise UserError(f"{model / TRAINED_ON} is damaged. Copy the model again.") from None


def training_images(datasets: Iterable[Dataset], parent: Path | None) -> NDArray[np.uint64]:
    """The record of a model that starts from the folder `parent` and trains on `datasets`."""
    own = [dataset.split(TRAIN).identities for dataset in datasets]
    return np.unique(np.concatenate([trained_on(parent), *own]))


def copy_record(model: Path, out: Path) -> None:
    if (model / TRAINED_ON).exists():
        shutil.copyfile(model / TRAINED_ON, out / TRAINED_ON)


def held_out(
    dataset: Dataset, split: str, model: Path | None, notify: Callable[[str], object] = say
) -> Dataset:
    """`dataset` with only those images in `split` that the folder `model` has not trained on.

    The training split stays whole, as nobody takes its score for a held-out one.
    """
    if split == TRAIN or not len(seen := trained_on(model)):
        return dataset
    images = dataset.split(split)
    is_new = ~np.isin(images.identities, seen)
    if is_new.all() or not images.labelled:
        return dataset
    rest = dataset.with_images(split, np.flatnonzero(is_new))
    fact = (
        f"{model} or a model that it started from has trained on {np.count_nonzero(~is_new):,} "
        f"of the {len(images):,} images to score"
    )
    left = rest.split(split)
    if not len(left) or (len(images.boxes) and left.crowd.all()):
        raise UserError(f"{fact}, which leaves nothing to score. Add images that it has not seen.")
    notify(f"{fact}, so they are left out.")
    return rest


def check_extra(dataset: Dataset, extra: Iterable[Dataset]) -> None:
    """Refuse further training data that holds images which `dataset` validates on."""
    if shared := np.isin(dataset.split(VAL).identities, training_images(extra, None)).sum():
        raise UserError(
            f"{shared:,} of the validation images are also among the extra images to train on, so "
            "scores would be too high. Take them out of there."
        )
