"""Named presets in `conf/`: a project's own if it has them, else those that ship with scnet."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, YAMLError

from scnet.errors import UserError, suggest

_PACKAGE = Path(__file__).resolve().parents[1]
# The presets that ship with scnet. A wheel carries a copy of the checkout's conf/.
CONF = _PACKAGE / "conf" if (_PACKAGE / "conf").is_dir() else _PACKAGE.parent / "conf"


def load_preset(kind: str, name: str, root: Path | None = None) -> dict[str, Any]:
    """Read `conf/KIND/NAME.yaml`, from the project at `root` (default: here) if it is there."""
    folders = (CONF / kind, (root or Path()) / "conf" / kind)
    known = {path.stem: path for folder in folders for path in sorted(folder.glob("*.yaml"))}
    if name not in known:
        raise UserError(f"There is no {kind} preset {name!r}. {suggest(name, known)}")
    return read_yaml(known[name])


def read_yaml(path: Path) -> dict[str, Any]:
    """Read a mapping as YAML 1.2, as DVC does, so that `1e-5` is a number."""
    try:
        content = YAML(typ="safe", pure=True).load(path)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from None
    except YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {error}") from None
    if not isinstance(content, dict | None):
        raise UserError(f"{path} must hold a mapping of settings.")
    return content or {}


def assignments(texts: Iterable[str]) -> dict[str, Any]:
    """Read `--set KEY=VALUE` options. A value is YAML, so `[3,2,2,4]` is a list."""
    settings = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not key or not equals:
            raise UserError(f"--set takes KEY=VALUE, not {text!r}.")
        try:
            settings[key] = YAML(typ="safe", pure=True).load(value)
        except YAMLError:
            raise UserError(f"--set {key}: {value!r} is not a YAML value.") from None
    return settings


def dotted(settings: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Flatten nested mappings: `{"model": {"width": 1}}` becomes `{"model.width": 1}`."""
    flat = {}
    for key, value in settings.items():
        if isinstance(value, Mapping):
            flat.update(dotted(value, f"{prefix}{key}."))
        else:
            flat[f"{prefix}{key}"] = value
    return flat
