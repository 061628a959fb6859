"""What the device can do: its fastest safe precision, its memory, and its loader processes."""

import ctypes
import math
import platform
import shutil
from copy import deepcopy
from pathlib import Path

import torch
from torch import Tensor, nn

from scnet.data.cache import CACHE_BYTES
from scnet.machine import machine_cores, machine_memory, usable_cores
from scnet.training.process_group import ProcessGroup

_SHARED_MEMORY = Path("/dev/shm")
_MALLOC_OPTIONS = {-1: 1 << 30, -3: 32 << 20, -8: 1}  # trim threshold, mmap threshold, arenas
_PROBE = 64  # px
_OVERHEAD = 1.6  # peak memory over saved activations: adds gradients, the loss and allocator slack
_USABLE = 0.7  # the share of memory that a step may use, after the image cache on a CPU


def compute_dtype(device: torch.device, precision: str = "auto") -> torch.dtype:
    """bfloat16 where the hardware has it. It needs no loss scaling, unlike float16."""
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = torch.cpu.get_capabilities().get("avx512_bf16", False)
    return torch.bfloat16 if native and precision == "auto" else torch.float32


def to_input(images: Tensor, device: torch.device, dtype: torch.dtype) -> Tensor:
    """(N, H, W, 3) uint8 to the network's channels-last (N, 3, H, W) in 0..1, on `device`."""
    return images.to(device, non_blocking=True).to(dtype).div_(255).permute(0, 3, 1, 2)


def loader_processes(device: torch.device) -> int:
    """Zero on a CPU, whose cores are better spent on convolutions."""
    if device.type == "cpu":
        return 0
    cores = min(usable_cores(), machine_cores() // torch.cuda.device_count())
    return max(1, min(12, cores - 1))


def image_cache_bytes(group: ProcessGroup) -> int:
    """The image cache's size. With a GPU it is in shared memory, which is scarce in containers."""
    if group.device.type == "cpu":
        return round(_memory(group) / 4)
    shared = shutil.disk_usage(_SHARED_MEMORY).free if _SHARED_MEMORY.is_dir() else 0
    return max(CACHE_BYTES, min(shared, machine_memory()) // (4 * torch.cuda.device_count()))


def keep_freed_memory() -> None:
    """Stop glibc from returning freed buffers to the system, which causes page faults each step."""
    if platform.libc_ver()[0] == "glibc":
        for option, value in _MALLOC_OPTIONS.items():
            ctypes.CDLL(None).mallopt(option, value)


def images_that_fit(network: nn.Module, side: int, group: ProcessGroup, dtype: torch.dtype) -> int:
    """How many images of `side` fit in one backward pass, extrapolated from a tiny forward pass."""
    saved: dict[int, int] = {}

    def count(tensor: Tensor) -> Tensor:
        if tensor.ndim == 4 and tensor.grad_fn is not None and len(tensor) == 2:
            saved[tensor.data_ptr()] = tensor[0].numel() * dtype.itemsize
        return tensor.detach()  # the tensor itself would make a cycle that is never freed

    with torch.autograd.graph.saved_tensors_hooks(count, lambda tensor: tensor):
        deepcopy(network).train()(torch.zeros(2, 3, _PROBE, _PROBE, device=group.device))
    per_image = _OVERHEAD * sum(saved.values()) * (side / _PROBE) ** 2
    images = image_cache_bytes(group) if group.device.type == "cpu" else 0
    return max(1, math.floor(_USABLE * (_memory(group) - images) / per_image))


def _memory(group: ProcessGroup) -> float:
    """This worker's memory in bytes: its GPU's, or its share of the machine's or container's."""
    if group.device.type == "cuda":
        return torch.cuda.get_device_properties(group.device).total_memory
    neighbours = machine_cores() / usable_cores()  # other trials have the other cores
    return machine_memory() / max(group.gather(platform.node()).count(platform.node()), neighbours)
