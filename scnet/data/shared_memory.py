"""Tensors that forked processes have in common."""

import mmap

import torch
from torch import Tensor


def shared_zeros(count: int, dtype: torch.dtype) -> Tensor:
    """Unlike `share_memory_`, this does not use /dev/shm, of which a container has little."""
    return torch.frombuffer(mmap.mmap(-1, count * dtype.itemsize), dtype=dtype)


def shared_copy(tensor: Tensor) -> Tensor:
    """A copy of a dense tensor, with the same strides."""
    flat = shared_zeros(tensor.numel(), tensor.dtype)
    return flat.as_strided(tensor.shape, tensor.stride()).copy_(tensor.detach())
