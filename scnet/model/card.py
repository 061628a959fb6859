"""model.json: everything about a model but its weights."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from scnet.errors import UserError
from scnet.files import check_format, check_replaceable, read_json, write_json
from scnet.model.spec import ModelSpec
from scnet.settings import parse

FORMAT_VERSION = 1
CARD = "model.json"
WEIGHTS = "model.safetensors"
HISTORY = "history.json"

Nms = Literal["hard", "gaussian", "linear"]
ExportFormat = Literal["openvino", "onnx"]
RuntimeName = Literal[ExportFormat, "torch"]

# The files beside model.json. A runtime opens the first.
MODEL_FILES: dict[RuntimeName, tuple[str, ...]] = {
    "openvino": ("model.xml", "model.bin"),
    "onnx": ("model.onnx",),
    "torch": (WEIGHTS,),
}
_RANGES = {"size": (32, 8192), "threshold": (0, 1), "nms_iou": (0, 1), "max_detections": (1, 10**6)}


@dataclass(frozen=True)
class ModelCard:
    spec: ModelSpec
    classes: tuple[str, ...]
    category_ids: tuple[int, ...]  # the source dataset's id of each class
    size: int  # an image's longest side, or a tile's, is resized to this
    threshold: float = 0.25
    nms: Nms = "hard"
    nms_iou: float = 0.6
    metrics: dict[str, float] = field(default_factory=dict)
    runtime: RuntimeName = "torch"
    precision: Literal["float", "int8"] = "float"
    kind: Literal["detection", "classification"] = "detection"
    max_detections: int = 300  # per image; training raises it for crowded data
    mirrored: bool = True  # whether it trained with `flip` on
    settings: dict[str, Any] = field(default_factory=dict)  # augmentation, reused in fine-tuning
    pixel_range: tuple[float, float] | None = None  # (black, white) for images of over 8 bits
    # For small objects in large images; see scnet.data.tiling.
    tiles: tuple[int, ...] = ()  # their sides in the image's pixels; with none, it is seen whole
    image_size: tuple[int, int] | None = None  # of a typical image, on which latency is measured

    def __post_init__(self) -> None:
        for name, (low, high) in _RANGES.items():
            if not low <= (value := getattr(self, name)) <= high:
                raise UserError(f"{name} must be from {low} to {high}, not {value}.")
        if self.pixel_range and self.pixel_range[0] >= self.pixel_range[1]:
            raise UserError(f"pixel_range must be [black, white], not {list(self.pixel_range)}.")
        check_tiles(self.tiles)
        if self.image_size and not all(1 <= side <= 2**15 for side in self.image_size):
            raise UserError(f"image_size must be [width, height], not {list(self.image_size)}.")
        if not self.classes or len(self.classes) != len(self.category_ids):
            raise UserError(
                f"classes has {len(self.classes)} names and category_ids has "
                f"{len(self.category_ids)} ids. Each needs one for every class that was trained."
            )


def check_tiles(tiles: tuple[int, ...]) -> None:
    if list(tiles) != sorted(set(tiles)) or not all(64 <= side <= 2**20 for side in tiles):
        raise UserError(f"tiles must be rising sides of 64 px or more, not {list(tiles)}.")


def check_class_count(folder: Path, card: ModelCard, trained: int) -> None:
    """Refuse an edited list of classes, which would give boxes the wrong names."""
    if len(card.classes) != trained:
        raise UserError(
            f"{folder / CARD} names {len(card.classes)} classes, and the model has {trained}. "
            "A class can be renamed there, but adding or removing one needs training."
        )


def write_card(folder: Path, card: ModelCard) -> None:
    write_json(folder / CARD, {"format_version": FORMAT_VERSION, **asdict(card)})


def check_model_out(out: Path, *, exported: bool) -> None:
    """Refuse an `out` with other files. Exports and trained models never replace each other."""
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
