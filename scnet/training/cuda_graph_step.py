"""The step as CUDA graphs. Launching its thousands of kernels takes longer than running them.

On a CPU the same code runs without recording graphs, so that it can be tested there.
"""

from collections.abc import Callable, Hashable, Sequence
from functools import partial

import torch
from torch import Tensor, nn

from scnet.data.loader import Batch
from scnet.model.network import Network, SCNet
from scnet.training.muon import refreshes
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.step import Stepper
from scnet.training.task import Task


class Graphs:
    """For each key and shape: runs the first call, records the second, and replays the rest.

    All graphs share their memory, so a result is valid only until the next call.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self._inputs: dict[Hashable, list[Tensor]] = {}
        self._graphs: dict[Hashable, tuple[torch.cuda.CUDAGraph, Tensor | None]] = {}
        if device.type == "cuda":
            self._stream, self._pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()

    def call(
        self, key: Hashable, function: Callable[..., Tensor | None], *inputs: Tensor
    ) -> Tensor | None:
        """`key` must cover everything that changes the kernels, except the shapes of `inputs`."""
        if self.device.type != "cuda":
            return function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        key, first = (key, shapes), (key, shapes) not in self._inputs
        if first:
            self._inputs[key] = [torch.empty_like(tensor, device=self.device) for tensor in inputs]
        for given, tensor in zip(self._inputs[key], inputs, strict=True):
            given.copy_(tensor.pin_memory(), non_blocking=True)
        if first:  # cuDNN chooses its kernels, which it cannot do during capture
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                result = function(*self._inputs[key])
            torch.cuda.current_stream().wait_stream(self._stream)
            return result
        if key not in self._graphs:
            graph = torch.cuda.CUDAGraph()
            # Capture is thread-local, because the loader's thread pins memory at the same time.
            with torch.cuda.graph(graph, self._pool, self._stream, "thread_local"):
                self._graphs[key] = graph, function(*self._inputs[key])
        graph, result = self._graphs[key]
        graph.replay()
        return result


class CudaGraphStepper(Stepper):
    """Keeps every tensor of the step at a fixed address, and with one of a few shapes."""

    def __init__(
        self,
        network: Network,
        optimiser: Optimiser,
        task: Task,
        recipe: Recipe,
        group: ProcessGroup,
    ) -> None:
        super().__init__(network, optimiser, task, recipe, group)
        self.graphs, self.rows = Graphs(group.device), 256
        counts = [weight.numel() for weight in self.weights]
        self.gradients = torch.zeros(sum(counts), device=group.device)
        for weight, part in zip(self.weights, self.gradients.split(counts), strict=True):
            weight.grad = part.as_strided(weight.shape, weight.stride())

    def _share(self, forward: nn.Module) -> nn.Module:
        """DDP's hooks do not run in a replay, so `_learn` averages the gradients itself."""
        self.group.broadcast(self.weights)
        return forward

    def _learn(self, batches: Sequence[Batch], scale: Tensor, step: int, lr: float) -> Tensor:
        if isinstance(self.network, SCNet):
            batches = self._padded(batches)
        tensors = [tensor for batch in batches for tensor in batch]
        block = self.network.dropblock.size
        loss = self.graphs.call(block, self._gradients, scale, *tensors)
        assert loss is not None
        loss = loss.clone()
        self.group.average(self.gradients)
        update = partial(self.optimiser.step, step)
        self.graphs.call((step == 0, refreshes(step)), update, torch.tensor(lr))
        return loss

    def _gradients(self, scale: Tensor, *tensors: Tensor) -> Tensor:
        self.gradients.zero_()
        fields = len(Batch._fields)
        batches = [Batch(*tensors[at : at + fields]) for at in range(0, len(tensors), fields)]
        return self._add_gradients(batches, scale)

    def _padded(self, batches: Sequence[Batch]) -> list[Batch]:
        """Pad the objects and the ignored regions to `self.rows` rows, without changing the loss.

        Objects are padded with copies of the last, and a cell learns only one of equal objects.
        Regions are padded with empty boxes, which cover no cell.
        """
        while any(
            len(rows) > self.rows for batch in batches for rows in (batch.objects, batch.ignored)
        ):
            self.rows *= 2
        return [
            Batch(
                images,
                torch.cat([objects, objects[-1:].repeat(self.rows - len(objects), 1)]),
                torch.cat([ignored, ignored.new_zeros(self.rows - len(ignored), 6)]),
                *rest,
            )
            for images, objects, ignored, *rest in batches
        ]
