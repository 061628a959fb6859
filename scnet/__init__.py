"""SCNet: single-shot object detection with split-and-combine blocks."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from scnet.errors import UserError
from scnet.offline import keep_local

if TYPE_CHECKING:
    from scnet.inference.detector import load
    from scnet.model.network import build
    from scnet.model.sc_block import SCBlock

__all__ = ["SCBlock", "UserError", "build", "load"]

# Imported on first use: an exported model runs without PyTorch, and `--help` stays quick.
_HOMES = {
    "SCBlock": "scnet.model.sc_block",
    "build": "scnet.model.network",
    "load": "scnet.inference.detector",
}

keep_local()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'scnet' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
