"""The step on a CPU, with each part of the batch in a process of its own.

A small network's operations are too short to be split between cores, and Python threads
would wait for the GIL. Forked processes start at once, and share the weights, the optimiser's
state and the decoded images.
"""

import os
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection, Pipe
from typing import Any, NoReturn

import cv2
import torch
from torch import Tensor

from scnet.data.loader import Batch, BatchPlan
from scnet.data.shared_memory import shared_copy
from scnet.errors import UserError
from scnet.model.network import Network
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.schedule import learning_rate
from scnet.training.step import Stepper, loss_scale

LEAST_IMAGES = 4  # per process, so that batch norm has enough for its statistics


def process_count(network: Network, recipe: Recipe, batch: int, group: ProcessGroup) -> int:
    """How many processes share a step. It is 1 for runs that cannot be split in this way."""
    sequential = network.spec.norm == "cmbn" or recipe.dropblock or recipe.mini_batches > 1
    if sequential or group.device.type != "cpu" or group.size > 1 or sys.platform != "linux":
        return 1
    cores = torch.get_num_threads()
    return max(n for n in range(1, max(batch // LEAST_IMAGES, 1) + 1) if cores % n == 0)


class ForkedStepper(Stepper):
    """Runs one mini-batch per process. Gradients are summed in a fixed order, for repeatability.

    Batch norm's running statistics are those of the first process.
    """

    @contextmanager
    def running(self, processes: int) -> Iterator[None]:
        self.rank, self.size, self.cores = 0, processes, torch.get_num_threads()
        for tensor in (*self.weights, *self.optimiser.state.values()):
            tensor.data = shared_copy(tensor)
        self.gradients = [[*map(shared_copy, self.weights)] for _ in range(processes)]
        self.pipes: list[Connection] = []
        opencv_threads, children = cv2.getNumThreads(), []
        cv2.setNumThreads(0)  # a child would inherit the pool without its threads
        torch.set_num_threads(self.cores // processes)
        try:
            for rank in range(1, processes):
                ours, theirs = Pipe()
                self.pipes.append(ours)
                if not (child := os.fork()):
                    self._serve(rank, theirs)
                children.append(child)
                theirs.close()
            yield
        finally:
            for child in children:
                with suppress(ProcessLookupError, ChildProcessError):  # Ray's workers reap theirs
                    os.kill(child, signal.SIGKILL)
                    os.waitpid(child, 0)
            cv2.setNumThreads(opencv_threads)
            torch.set_num_threads(self.cores)

    @contextmanager
    def between_steps(self) -> Iterator[None]:
        torch.set_num_threads(self.cores)
        yield
        torch.set_num_threads(self.cores // self.size)

    def load(self, plans: Iterable[BatchPlan]) -> Iterator[list[Batch]]:
        return map(self._load, plans)

    def _load(self, plan: BatchPlan | None) -> list[Batch]:
        plan = self._gather(plan)[0]
        return self.task.batches[plan._replace(slices=plan.slices[self.rank :][:1])]

    def __call__(self, batches: Sequence[Batch], step: int, progress: float) -> Tensor:
        (batch,) = batches
        own = len(batch.objects), len(batch.images), step, learning_rate(self.recipe, progress)
        objects, images, steps, rates = zip(*self._gather(own), strict=True)
        loss = self._loss(batch, loss_scale(sum(objects), sum(images)))
        found = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        for kept, gradient in zip(self.gradients[self.rank], found, strict=True):
            kept.copy_(gradient)
        total = sum(self._gather(loss.item()))
        wanted = {*map(id, self.optimiser.weights(self.rank, self.size))}
        for weight, first, *others in zip(self.weights, *self.gradients, strict=True):
            if id(weight) in wanted:
                weight.grad = sum(others, first)
        self.optimiser.step(steps[0], rates[0], self.rank, self.size)
        self._gather(None)
        return torch.tensor(total)

    def _gather(self, value: Any) -> list[Any]:
        """Every process's value, by rank. It waits for all of them."""
        if self.rank:
            self.pipes[0].send(value)
            return self.pipes[0].recv()
        try:
            values = [value, *(pipe.recv() for pipe in self.pipes)]
            for other in values:
                if isinstance(other, Exception):
                    raise other
            for pipe in self.pipes:
                pipe.send(values)
        except EOFError, ConnectionError:
            raise UserError("A training process was killed, perhaps for lack of memory.") from None
        return values

    def _serve(self, rank: int, pipe: Connection) -> NoReturn:
        """A child process's main loop. It exits when the parent does."""

        def take_steps() -> None:
            while True:
                self(self._load(None), 0, 0)

        try:
            signal.signal(signal.SIGINT, signal.SIG_IGN)
            for inherited in self.pipes:
                inherited.close()
            self.rank, self.pipes = rank, [pipe]
            # Use a new thread: this thread's OpenMP pool did not survive the fork.
            pipe.send(ThreadPoolExecutor(1).submit(take_steps).exception())
            pipe.recv()
        finally:
            os._exit(0)
