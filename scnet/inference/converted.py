"""A trained model in OpenVINO. It is exported once, into the user's cache."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import openvino

from scnet.errors import UserError
from scnet.files import digest, user_cache
from scnet.inference.agreement import DisagreementError
from scnet.inference.openvino_runtime import open_checked
from scnet.inference.runtime import Runtime
from scnet.model.card import MODEL_FILES, WEIGHTS, ModelCard, read_card
from scnet.progress import say

KEPT = 16  # conversions; those that were used longest ago are deleted

_PACKAGE = Path(__file__).parents[1]


def converted(model: Path) -> Runtime | None:
    """The runtime of the trained folder `model`, or None if it has to run in PyTorch."""
    card = read_card(model)
    if card.kind != "detection" or not (model / WEIGHTS).is_file():
        return None  # loading it in PyTorch says what is wrong
    home = user_cache() / "converted" / _key(model, card)
    with suppress(UserError):  # it is not there yet, or is damaged
        runtime = open_checked(home, card, exact=False)
        with suppress(OSError):  # a cache that cannot be written still serves
            os.utime(home)
        return runtime
    try:
        _convert(model, home)
    except (OSError, RuntimeError, DisagreementError) as error:
        say(f"This model runs in PyTorch, which is slower than OpenVINO: {error}")
        return None
    return open_checked(home, card, exact=False)


def _key(model: Path, card: ModelCard) -> str:
    """Leaves out the card's threshold, NMS, size and class names, which apply outside the graph."""
    code = sorted([*_PACKAGE.glob("model/*.py"), *_PACKAGE.glob("inference/*.py")])
    files = (path.read_bytes() for path in (model / WEIGHTS, *code))
    return digest(card.spec, len(card.classes), openvino.__version__, *files)


def _convert(model: Path, home: Path) -> None:
    from scnet.inference.export import export

    home.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=home.parent, prefix=".") as scratch:
        say(f"Converting {model.name} to OpenVINO. This is done once.")
        export(model, Path(scratch, "export"), "openvino")
        home.mkdir(exist_ok=True)
        for name in MODEL_FILES["openvino"]:  # another process may be writing the same files
            Path(scratch, "export", name).replace(home / name)
    with suppress(FileNotFoundError):  # or be deleting the same folders
        for stale in sorted(home.parent.glob("[!.]*"), key=os.path.getmtime)[:-KEPT]:
            shutil.rmtree(stale, ignore_errors=True)
