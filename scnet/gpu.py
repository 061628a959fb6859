"""Whether PyTorch can compute on this machine's GPU, and if it cannot, why."""

import platform
import re

import torch

from scnet.errors import UserError


def require_gpu() -> None:
    """Raise a UserError that names the cause, unless the current GPU can be used."""
    if cause := _obstacle():
        raise UserError(
            f"PyTorch {torch.__version__} cannot use the GPU of {platform.node()}: {cause}. "
            "Install a driver and a build of PyTorch that suit the GPU. To work on the CPU, set "
            "CUDA_VISIBLE_DEVICES=-1, or on a cluster's node give `ray start` --num-gpus 0."
        )


def device_name(device: torch.device) -> str:
    """For example `cpu`, or `cuda (NVIDIA L4)`."""
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type


def _obstacle() -> str | None:
    """It allocates nothing on the GPU, whose memory may be full."""
    try:
        torch.cuda.init()
    except (AssertionError, RuntimeError) as error:  # a build without CUDA asserts
        return str(error).partition("\n")[0].partition(". ")[0].rstrip(".")
    built = [
        int(number) for number in re.findall(r"sm_(\d+)", " ".join(torch.cuda.get_arch_list()))
    ]
    major, minor = torch.cuda.get_device_capability()
    if built and 10 * major + minor < min(built):
        return (
            f"the {torch.cuda.get_device_name()} has compute capability {major}.{minor}, and this "
            f"build has kernels for {min(built) / 10} and later"
        )
    return None
