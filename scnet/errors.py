"""The one exception that stands for a user's mistake."""

from collections.abc import Callable, Iterable
from difflib import get_close_matches
from inspect import signature

from scnet.text import without_secrets

# What other detectors' tools call our options.
OUR_NAMES = {
    "imgsz": "size", "img": "size", "img_size": "size", "image_size": "size",
    "conf": "threshold", "conf_thres": "threshold", "confidence": "threshold",
    "iou": "nms_iou", "iou_thres": "iou", "batch_size": "batch", "lr0": "lr",
    "learning_rate": "lr", "lrf": "final_lr", "optimizer": "optimiser", "weights": "from",
    "pretrained": "from", "time": "minutes", "project": "out", "name": "out", "output": "out",
    "exist_ok": "overwrite", "fliplr": "flip", "hsv_h": "hue", "hsv_s": "saturation",
    "hsv_v": "value", "mosaic": "admix", "mixup": "admix", "cos_lr": "schedule",
    "warmup_epochs": "warmup", "amp": "precision", "save": "draw", "save_json": "json",
}  # fmt: skip


class UserError(ValueError):
    """Bad input. The message is complete: the command line prints it with no traceback."""

    def __init__(self, message: str) -> None:
        super().__init__(without_secrets(message))  # an address can be given in any wrong place


def suggest(name: str, known: Iterable[str]) -> str:
    """The sentence that follows an unknown name: its likely spelling, or else every choice."""
    choices = sorted(known)
    ours = [choice for choice in choices if choice.rstrip("_") == OUR_NAMES.get(name)]
    if close := ours or get_close_matches(name, choices, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"Choose from: {', '.join(choices)}."


def refuse_unknown(keywords: Iterable[str], function: Callable[..., object], *more: str) -> None:
    """Refuses `keywords`, and names the likely one among `function`'s parameters and `more`."""
    for name in keywords:
        known = [p.name for p in signature(function).parameters.values() if p.kind != p.VAR_KEYWORD]
        raise UserError(f"There is no option {name!r}. {suggest(name, [*known, *more])}")
