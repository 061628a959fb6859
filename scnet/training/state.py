"""The state that a run needs to resume exactly, and its checkpoint file."""

import json
import os
from dataclasses import asdict, dataclass, field
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from scnet.errors import UserError
from scnet.files import check_format, staged_file
from scnet.model.card import ModelCard
from scnet.model.network import Network
from scnet.model.weights import own_state
from scnet.settings import parse
from scnet.training.optimiser import Optimiser

FORMAT_VERSION = 1
CHECKPOINT = "checkpoint.safetensors"
_LOSS_POINTS = 300


@dataclass(frozen=True)
class LogEntry:
    """The run at a checkpoint: its loss and rate, and the validation if there was one."""

    step: int
    progress: float
    metrics: dict[str, float]


@dataclass
class TrainerState:
    """How far the run is."""

    step: int = 0
    progress: float = 0.0  # from 0 to 1
    seconds: float = 0.0
    validations: int = 0
    validation_seconds: float = 0.0  # of the latest one
    best: ModelCard | None = None
    history: tuple[LogEntry, ...] = ()  # kept here, so that a resumed run's curves have no gap
    losses: tuple[tuple[int, float], ...] = ()  # (step, loss), more often than `history`

    def log_loss(self, loss: float) -> None:
        if len(self.losses) <= self.progress * _LOSS_POINTS:
            self.losses += ((self.step, loss),)

    def curves(self) -> dict[str, list[dict[str, float]]]:
        """The content of a model folder's history.json."""
        validated = (entry for entry in self.history if entry.metrics.keys() - {"loss", "lr"})
        return {
            "losses": [{"step": step, "loss": loss} for step, loss in self.losses],
            "validations": [{"step": entry.step, **entry.metrics} for entry in validated],
        }


@dataclass
class Checkpoint:
    network: Network
    optimiser: Optimiser
    state: TrainerState = field(default_factory=TrainerState)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def keep_as_best(self, card: ModelCard) -> None:
        self.state.best = card
        self.best_weights = {
            name: value.to("cpu", copy=True) for name, value in own_state(self.network).items()
        }

    def save(self, folder: Path) -> None:
        """Replace the folder's checkpoint atomically."""
        groups = {**self._live(), "best": self.best_weights}
        tensors = {
            f"{group}/{name}": value.cpu().contiguous()
            for group, values in groups.items()
            for name, value in values.items()
        }
        header = {"format_version": FORMAT_VERSION, "position": asdict(self.state)}
        with staged_file(folder / CHECKPOINT) as staging, staging.open("wb") as file:
            file.write(save(tensors, {"scnet": json.dumps(header)}))
            file.flush()
            os.fsync(file.fileno())

    def restore(self, folder: Path) -> bool:
        """Load the folder's checkpoint, if it has one."""
        path = folder / CHECKPOINT
        if not path.is_file():
            return False
        try:
            with safe_open(path, "pt") as file:
                header = json.loads((file.metadata() or {}).get("scnet", "{}"))
                check_format(header.get("format_version"), FORMAT_VERSION, path)
                self.state = parse(TrainerState, header["position"], str(path))
                for group, values in self._live().items():
                    for name, value in values.items():
                        value.copy_(file.get_tensor(f"{group}/{name}"))
                names = own_state(self.network) if self.state.best else ()
                self.best_weights = {name: file.get_tensor(f"best/{name}") for name in names}
        except SafetensorError as error:
            raise UserError(f"{path} is damaged ({error}). Delete it to start again.") from None
        return True

    def _live(self) -> dict[str, dict[str, Tensor]]:
        return {"network": own_state(self.network), "optimiser": self.optimiser.state}
