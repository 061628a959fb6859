"""Networks of the timm library, by their name on the Hugging Face hub or from a folder."""

from pathlib import Path
from typing import Any

import timm
import torch
from huggingface_hub import get_hf_file_metadata, hf_hub_url, try_to_load_from_cache
from torch import Tensor, nn

from scnet.errors import UserError
from scnet.files import read_json

_HUB_FILE = "model.safetensors"


def portable_name(source: str) -> str:
    """timm's own name for `source`: a name with or without `timm/`, or a downloaded folder."""
    config = Path(source) / "config.json"
    name = read_json(config).get("architecture", "") if config.is_file() else source
    if not timm.is_model(name := name.removeprefix("timm/")):
        raise UserError(f"{source!r} is not a timm model or a folder with one.")
    return name


def architecture(source: str) -> str:
    """The name without the tag of its weights."""
    return portable_name(source).partition(".")[0]


def _locate(source: str) -> tuple[str, dict[str, str] | None]:
    """The name and config overlay that load `source`. Cached weights need no network request."""
    if Path(source).is_dir():
        return f"local-dir:{source}", None
    name = source.removeprefix("timm/")
    if repository := timm.get_pretrained_cfg_value(name, "hf_hub_id"):
        if isinstance(file := try_to_load_from_cache(repository, _HUB_FILE), str):
            return name, {"file": file}
        get_hf_file_metadata(hf_hub_url(repository, _HUB_FILE))  # fails fast if offline
    return name, None


class TimmNetwork(nn.Module):
    """A timm network as `body`, with the normalisation that its weights expect."""

    body: Any
    mean: Tensor
    std: Tensor

    def __init__(self, source: str, **options: Any) -> None:
        """Builds with random weights and no download. `options` go to `timm.create_model`."""
        super().__init__()
        self.options = options
        self.body = timm.create_model(architecture(source), **options)
        self.register_buffer("mean", torch.zeros(3, 1, 1))
        self.register_buffer("std", torch.ones(3, 1, 1))

    def load_pretrained(self, source: str) -> None:
        """Take the weights of a folder, or download them from the Hugging Face hub."""
        try:
            name, overlay = _locate(source)
            trained = timm.create_model(
                name, pretrained=True, pretrained_cfg_overlay=overlay, **self.options
            )
        except Exception as error:  # the hub's client and timm raise many kinds
            raise UserError(
                f"Cannot get the weights of {source!r}: {error}\nThey are downloaded once from the "
                "Hugging Face hub. With no network, copy its cache (HF_HOME) from another machine."
            ) from None
        self.body.load_state_dict(trained.state_dict())
        config: dict[str, tuple[float, ...]] = vars(trained)["pretrained_cfg"]
        self.mean.copy_(torch.tensor(config["mean"]).view(3, 1, 1))
        self.std.copy_(torch.tensor(config["std"]).view(3, 1, 1))

    def normalise(self, images: Tensor) -> Tensor:
        return (images - self.mean) / self.std
