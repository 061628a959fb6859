"""Exports for a release. A graph takes any input size, so each set of weights is exported once."""

import shutil
from dataclasses import asdict, replace
from pathlib import Path

from scnet.data.held_out import copy_record
from scnet.data.shards import Dataset
from scnet.files import digest
from scnet.inference.agreement import DisagreementError
from scnet.model.card import MODEL_FILES, WEIGHTS, RuntimeName, read_card, write_card


class Exports:
    """Writes deployed folders in one format, and keeps each graph in the folder `scratch`."""

    def __init__(self, dataset: Dataset, format: RuntimeName, scratch: Path) -> None:
        self._dataset, self._format, self._scratch = dataset, format, scratch
        self._failures: dict[Path, DisagreementError] = {}

    def write(self, trained: Path, deployed: Path, *, int8: bool) -> None:
        """DisagreementError if the export of these weights does not compute what they do."""
        source = trained if self._format == "torch" else self._exported(trained, int8)
        deployed.mkdir()
        for name in MODEL_FILES[self._format]:
            shutil.copyfile(source / name, deployed / name)
        precision = read_card(source).precision
        write_card(deployed, replace(read_card(trained), runtime=self._format, precision=precision))
        copy_record(trained, deployed)

    def _exported(self, trained: Path, int8: bool) -> Path:
        from scnet.inference.export import export  # brings PyTorch, which a rerun does without

        assert self._format != "torch"
        card = asdict(read_card(trained)) | dict.fromkeys(("size", "threshold", "metrics"))
        folder = self._scratch / digest((trained / WEIGHTS).read_bytes(), card, int8)
        if folder in self._failures:
            raise self._failures[folder]
        if not folder.exists():
            images = self._dataset.split("train")  # never validation, which would flatter INT8
            try:
                export(trained, folder, self._format, calibration=images if int8 else None)
            except DisagreementError as error:
                self._failures[folder] = error
                raise
        return folder
