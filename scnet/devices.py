"""What `--device` names. PyTorch takes seconds to import, so it is asked only if it must be."""

import re
import sys
from pathlib import Path

from scnet.errors import UserError

type Device = str | int | None

# NVIDIA, AMD, the Windows Subsystem for Linux, and Jetson.
_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")


def choose_device(device: Device) -> str:
    """PyTorch's name for it: "cpu", "cuda" or "cuda:N". None is a GPU if there is one."""
    if device is None:
        return "cuda" if _gpu_count() else "cpu"
    if (text := str(device).lower()) == "cpu":
        return text
    if not (gpu := re.fullmatch(r"cuda|(?:cuda:)?([0-9]{1,4})", text)):
        hint = " To train on several GPUs, set workers." if "," in text else ""
        raise UserError(f"The device must be cpu, cuda or a GPU's number, not {device!r}.{hint}")
    if int(gpu[1] or 0) >= (count := _gpu_count()):
        found = f"only {count}, numbered from 0" if count else "none"
        raise UserError(f"The device {text} is a GPU, and PyTorch finds {found}.")
    return f"cuda:{int(gpu[1])}" if gpu[1] else "cuda"


def _gpu_count() -> int:
    has_driver = sys.platform == "win32" or any(Path(path).exists() for path in _DRIVERS)
    if not (has_driver or "torch" in sys.modules):
        return 0
    import torch

    return torch.cuda.device_count() if torch.cuda.is_available() else 0
