"""The step on a CPU, with each part of the batch in a thread of its own.

A small network's operations are too short to be shared between cores one by one. Whole forward
and backward passes side by side keep the cores busy, since PyTorch's operations release the GIL.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from scnet.data.loader import Batch
from scnet.model.network import Network
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.step import Forward, Stepper
from scnet.training.task import Task

LEAST_IMAGES = 4  # a thread: batch norm needs some to take its statistics from


def thread_count(network: Network, recipe: Recipe, batch: int, group: ProcessGroup) -> int:
    """How many threads share a step. It is 1 where they would change the run's meaning."""
    sequential = network.spec.norm == "cmbn" or recipe.dropblock or recipe.mini_batches > 1
    if sequential or group.device.type != "cpu" or group.size > 1:
        return 1
    cores = torch.get_num_threads()
    return max(n for n in range(1, max(batch // LEAST_IMAGES, 1) + 1) if cores % n == 0)


class ThreadedStepper(Stepper):
    """Takes one mini-batch a thread. Gradients add up in a fixed order, so a run repeats."""

    def __init__(
        self, network: Network, optimiser: Optimiser, task: Task, recipe: Recipe,
        group: ProcessGroup, threads: int,
    ) -> None:  # fmt: skip
        super().__init__(network, optimiser, task, recipe, group)
        # The copies share the weights. Only the first one's running statistics are kept.
        shared = {id(weight): weight for weight in network.parameters()}
        copies = [deepcopy(network, shared.copy()) for _ in range(threads - 1)]
        self.replicas = [Forward(replica, task) for replica in (network, *copies)]
        self.cores = torch.get_num_threads()
        self.pool = ThreadPoolExecutor(threads - 1, initializer=self._take_share)

    def map(self, function: Callable[..., Any], *items: Iterable[Any]) -> Iterator[Any]:
        """The first call runs in this thread, and the others beside it."""
        first, *others = zip(*items, strict=True)
        self._take_share()
        try:
            futures = [self.pool.submit(function, *arguments) for arguments in others]
            return iter([function(*first), *(future.result() for future in futures)])
        finally:
            torch.set_num_threads(self.cores)

    def _take_share(self) -> None:
        torch.get_num_threads()  # PyTorch sets a new thread's count at its first look
        torch.set_num_threads(max(self.cores // len(self.replicas), 1))

    def _learn(self, batches: Sequence[Batch], scale: Tensor, step: int, lr: float) -> Tensor:
        def gradients(replica: nn.Module, batch: Batch) -> tuple[Tensor, Sequence[Tensor]]:
            loss = self._loss(replica, batch, scale)
            return loss.detach(), torch.autograd.grad(loss, self.weights, materialize_grads=True)

        losses, parts = zip(*self.map(gradients, self.replicas, batches), strict=True)

        def update(share: int) -> None:
            self.optimiser.step(step, lr, share, len(self.replicas))

        for weight, first, *others in zip(self.weights, *parts, strict=True):
            weight.grad = torch.empty_like(weight)
            torch.add(first, sum(others[1:], others[0]), out=weight.grad)
        self.map(update, range(len(self.replicas)))
        return torch.stack(losses).sum()
