"""`scnet.load`: a detector from any MODEL."""

import os
from pathlib import Path

from scnet.api.services import registered_model
from scnet.devices import Device, choose_device
from scnet.errors import UserError, refuse_unknown
from scnet.inference import detector
from scnet.inference.detector import Detector
from scnet.model.card import read_card
from scnet.pretrained import model_folder

type Source = str | os.PathLike[str]
type Model = Source | Detector


def load(model: Source, *, device: Device = None, exact: bool = False, **unknown: None) -> Detector:
    """The detector of a trained or exported folder, a pretrained name, or `models:/NAME@ALIAS`.

    A trained model runs on a GPU if there is one. On a CPU it runs in OpenVINO, like its export.

    Args:
        device: "cpu", "cuda", or a GPU's number.
        exact: Run on the CPU in float32, and a trained model in PyTorch.
    """
    refuse_unknown(unknown, load)
    folder = folder_of(model)
    if not exact and read_card(folder).runtime == "torch" and choose_device(device) == "cpu":
        from scnet.inference.converted import converted

        if runtime := converted(folder):
            return Detector(runtime, folder)
    return detector.load(folder, device=device, exact=exact)


def folder_of(model: Model, *, trained: bool = False) -> Path:
    """With `trained`, a registry version gives its PyTorch weights instead of its export."""
    if isinstance(model, Detector):
        if model.folder is None:
            raise UserError("This needs a detector that was loaded from a folder.")
        return model.folder
    if (text := os.fspath(model)).startswith("models:"):
        return registered_model(text, trained=trained)
    return model_folder(text)
