"""The sides of a project's made validation splits, kept after DVC has deleted the dataset."""

from contextlib import suppress

import numpy as np

from pipeline.project.folder import Project
from scnet.data.names import TRAIN, VAL
from scnet.data.shards import Dataset
from scnet.data.summary import split_was_made
from scnet.errors import UserError
from scnet.files import staged_file


def remember_dataset(project: Project) -> None:
    """Record the current dataset's sides, if its validation split was made."""
    with suppress(UserError):  # there is none yet, or it is damaged and will be prepared again
        dataset = Dataset(project.dataset)
        path = project.data_history / f"{dataset.fingerprint}.npz"
        if not path.exists() and split_was_made(dataset):
            train, val = (dataset.split(name).identities for name in (TRAIN, VAL))
            with project.lock("history"), staged_file(path) as staging:
                np.savez(staging, train=train, val=val)


def earlier_sides(project: Project) -> dict[int, str]:
    """Image identity -> its side in the made splits. An image that has ever trained stays there."""
    sides: dict[int, str] = {}
    for path in project.data_history.glob("[!.]*.npz"):
        with np.load(path) as record:
            sides = dict.fromkeys(record[VAL].tolist(), VAL) | sides
            sides |= dict.fromkeys(record[TRAIN].tolist(), TRAIN)
    return sides
