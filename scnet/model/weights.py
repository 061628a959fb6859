"""Model folders: model.safetensors beside model.json."""

from pathlib import Path

from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from scnet.errors import UserError
from scnet.model.card import WEIGHTS, ModelCard, read_trained_card, write_card
from scnet.model.network import Classifier, Network, SCNet

_ENCODER_BODY = "encoder.body."


def own_state(network: Network) -> dict[str, Tensor]:
    """All weights but those of a frozen encoder, which are large and can be downloaded again."""
    state = network.state_dict()
    return {name: value for name, value in state.items() if not name.startswith(_ENCODER_BODY)}


def save_model(folder: Path, network: Network, card: ModelCard, *, compact: bool = False) -> None:
    """A `compact` model has its kernels in float16, and downloads its encoder when it is loaded."""
    folder.mkdir(parents=True, exist_ok=True)
    state = {
        name: (value.half() if compact and value.ndim in (2, 4) else value).cpu().contiguous()
        for name, value in (own_state(network) if compact else network.state_dict()).items()
    }
    (folder / WEIGHTS).write_bytes(save(state))
    write_card(folder, card)


def new_network(card: ModelCard) -> Network:
    """The network that `card` describes, with random weights."""
    return (SCNet if card.kind == "detection" else Classifier)(card.spec, len(card.classes))


def load_any(folder: Path) -> tuple[Network, ModelCard]:
    """A trained detector or a pretrained backbone, in eval mode."""
    card = read_trained_card(folder)
    network = new_network(card)
    try:
        state = load_file(folder / WEIGHTS)
        if isinstance(network, SCNet) and network.encoder and len(state) == len(own_state(network)):
            network.encoder.load_pretrained(card.spec.encoder)
            state |= network.encoder.body.state_dict(prefix=_ENCODER_BODY)
        network.load_state_dict(state)
    except (OSError, SafetensorError) as error:
        raise UserError(f"Cannot read {folder / WEIGHTS}: {error}.") from None
    except RuntimeError:
        raise UserError(
            f"{folder / WEIGHTS} does not fit the network in its model.json. Was the spec or the "
            f"number of classes ({len(card.classes)}) edited there?"
        ) from None
    return network.eval(), card


def load_network(folder: Path) -> tuple[SCNet, ModelCard]:
    """A trained detector, in eval mode."""
    network, card = load_any(folder)
    if not isinstance(network, SCNet):
        raise UserError(f"{folder} is a pretrained backbone, not a detector.")
    return network, card
