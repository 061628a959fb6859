"""What the `budget` stage decides for the later stages. Their own settings override it."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from scnet.files import check_format, read_json, write_json
from scnet.settings import parse

FORMAT_VERSION = 1
ALLOCATION = "allocation.json"


@dataclass(frozen=True)
class Allocation:
    """The defaults stand in until the stage has run, so that the other settings can be checked."""

    model: str = "sc-nano"  # the base detector
    train: dict[str, Any] = field(default_factory=lambda: {"minutes": 1})  # settings of its recipe
    sizes: tuple[int, ...] = ()  # the other input sizes that it is released at
    search_minutes: float = 0.0
    trial_minutes: float = 1.0
    finalists: int = 0
    finalist_minutes: float = 1.0  # of each
    accurate: dict[str, Any] | None = None  # the accurate model's settings; None leaves it out
    accurate_own: dict[str, Any] = field(default_factory=dict)  # so that DVC sees them change
    accurate_sizes: tuple[int, ...] = ()
    # The expected wall-clock seconds of each part, starting and stopping included.
    seconds: dict[str, float] = field(default_factory=dict)
    notes: tuple[str, ...] = ()  # what was left out, and why


def write_allocation(folder: Path, allocation: Allocation) -> None:
    write_json(folder / ALLOCATION, {"format_version": FORMAT_VERSION, **asdict(allocation)})


def read_allocation(folder: Path) -> Allocation:
    if not (path := folder / ALLOCATION).exists():
        return Allocation()
    content = read_json(path)
    check_format(content.pop("format_version", None), FORMAT_VERSION, path)
    return parse(Allocation, content, str(path))
