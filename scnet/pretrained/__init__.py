"""The pretrained detectors that come with scnet, each a model folder in here."""

from pathlib import Path

_HOME = Path(__file__).resolve().parent


def pretrained_folder(name: str) -> Path | None:
    return {folder.parent.name: folder.parent for folder in _HOME.glob("*/model.json")}.get(name)


def model_folder(model: str | Path) -> Path:
    """A pretrained model's folder for its name, unless the user has a model at that path."""
    if (Path(model) / "model.json").exists():
        return Path(model)
    return pretrained_folder(str(model)) or Path(model)
