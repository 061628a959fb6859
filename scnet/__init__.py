"""SCNet: single-shot object detection with split-and-combine blocks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scnet.errors import UserError
from scnet.offline import keep_local

if TYPE_CHECKING:
    from scnet.api.auditing import audit
    from scnet.api.evaluating import evaluate
    from scnet.api.exporting import export
    from scnet.api.labelling import label
    from scnet.api.loading import load
    from scnet.api.training import train
    from scnet.inference.detections import Detections
    from scnet.inference.detector import Detector
    from scnet.model.network import build
    from scnet.model.sc_block import SCBlock

__version__ = "0.1.0"
__all__ = [
    "Detections",
    "Detector",
    "SCBlock",
    "UserError",
    "audit",
    "build",
    "evaluate",
    "export",
    "label",
    "load",
    "train",
]

# Imported on first use: an exported model runs without PyTorch, and `--help` stays quick.
_HOMES = {
    "Detections": "scnet.inference.detections",
    "Detector": "scnet.inference.detector",
    "SCBlock": "scnet.model.sc_block",
    "audit": "scnet.api.auditing",
    "build": "scnet.model.network",
    "evaluate": "scnet.api.evaluating",
    "export": "scnet.api.exporting",
    "label": "scnet.api.labelling",
    "load": "scnet.api.loading",
    "train": "scnet.api.training",
}

keep_local()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scnet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
