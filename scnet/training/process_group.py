"""The processes that train together: one, or all of a torch.distributed group."""

from collections.abc import Iterable
from itertools import pairwise
from typing import Any, TypeVar

import torch
from torch import Tensor, distributed, nn

from scnet.gpu import require_gpu

T = TypeVar("T")


def split_evenly(positions: range, parts: int) -> list[range]:
    """`parts` consecutive pieces whose lengths differ by one at most."""
    cuts = [len(positions) * part // parts for part in range(parts + 1)]
    return [positions[start:end] for start, end in pairwise(cuts)]


class ProcessGroup:
    def __init__(self, device: str | None = None) -> None:
        joined = distributed.is_available() and distributed.is_initialized()
        self.rank = distributed.get_rank() if joined else 0
        self.size = distributed.get_world_size() if joined else 1
        self.is_main = self.rank == 0
        self.device = torch.device("cpu")
        if device != "cpu" and torch.cuda.is_available():
            if (index := torch.device(device or "cuda").index) is not None:
                torch.cuda.set_device(index)
            require_gpu()
            self.device = torch.device("cuda", torch.cuda.current_device())
        # Small values go through a Gloo group on the CPU, so they never synchronise with a GPU.
        self._hosts: Any = distributed.new_group(backend="gloo") if self.size > 1 else None

    def share(self, count: int) -> range:
        """This worker's part of `count` items."""
        return split_evenly(range(count), self.size)[self.rank]

    def total(self, *values: float) -> list[float]:
        """Each value summed over the workers."""
        if self.size == 1:
            return list(values)
        sums = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(sums, group=self._hosts)
        return sums.tolist()

    def gather(self, value: T) -> list[T]:
        """Every worker's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self._hosts)
        return values

    def wrap(self, module: nn.Module, *, some_unused: bool) -> nn.Module:
        """`module`, with its gradients averaged over the workers."""
        if self.size == 1:
            return module
        return nn.parallel.DistributedDataParallel(
            module, broadcast_buffers=False, find_unused_parameters=some_unused
        )

    def average(self, values: Tensor) -> None:
        """Replace `values` with their mean over the workers."""
        if self.size > 1:
            distributed.all_reduce(values.div_(self.size))

    def broadcast(self, tensors: Iterable[Tensor]) -> None:
        """Give `tensors` the first worker's values."""
        if self.size > 1:
            for tensor in tensors:
                distributed.broadcast(tensor.detach(), 0)
