"""model.json: everything about a model but its weights."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Literal

from scnet.errors import UserError
from scnet.files import check_format, check_replaceable, read_json, write_json
from scnet.model.spec import ModelSpec
from scnet.settings import parse

FORMAT_VERSION = 1
CARD = "model.json"
WEIGHTS = "model.safetensors"

Nms = Literal["hard", "gaussian", "linear"]


@dataclass(frozen=True)
class ModelCard:
    spec: ModelSpec
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # the source dataset's id of each class
    size: int  # an image's longest side is resized to this
    threshold: float = 0.25
    nms: Nms = "hard"
    nms_iou: float = 0.6
    metrics: dict[str, float] = field(default_factory=dict)
    runtime: Literal["torch", "onnx", "openvino"] = "torch"
    precision: Literal["float", "int8"] = "float"
    kind: Literal["detection", "classification"] = "detection"


def write_card(folder: Path, card: ModelCard) -> None:
    write_json(folder / CARD, {"format_version": FORMAT_VERSION, **asdict(card)})


def check_model_out(out: Path, *, exported: bool) -> None:
    """Refuse an `out` that holds anything but a model of the same sort, whose files all change."""
    check_replaceable(out, CARD)
    if (out / CARD).exists() and (read_card(out).runtime != "torch") != exported:
        holds = "a trained model" if exported else "an export"
        raise UserError(f"{out} holds {holds}. Name another folder.")


def read_trained_card(folder: Path) -> ModelCard:
    """The card of a folder that holds PyTorch's weights."""
    card = read_card(folder)
    if card.runtime != "torch":
        raise UserError(f"{folder} is exported already. This needs the trained model's folder.")
    return card


def read_card(folder: Path) -> ModelCard:
    path = folder / CARD
    if not path.is_file():
        problem = f"it has no {CARD}" if folder.is_dir() else "there is no such folder"
        raise UserError(f"{folder} is not a model folder: {problem}.")
    content = read_json(path)
    version = content.pop("format_version", None) if isinstance(content, dict) else None
    check_format(version, FORMAT_VERSION, path)
    return parse(ModelCard, content, str(path))
