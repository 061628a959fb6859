"""One optimiser step: mixed precision, gradient accumulation, CmBN and DDP."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext

import torch
from torch import Tensor, nn

from scnet.data.loader import Batch, BatchPlan, load_batches
from scnet.model.cmbn import CmBN
from scnet.model.network import Network
from scnet.training.device import loader_processes, to_input
from scnet.training.optimiser import Optimiser
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.schedule import dropblock_size, learning_rate
from scnet.training.task import Task


class _Forward(nn.Module):
    """The task's forward pass as a module, which is what DDP wraps."""

    def __init__(self, network: Network, task: Task) -> None:
        super().__init__()
        self.network, self.task = network, task

    def forward(self, images: Tensor, features: Tensor) -> object:
        return self.task.forward(self.network, images, features)


def loss_scale(objects: float, images: float) -> Tensor:
    """The factors that turn the two sums of `Task.loss` into means over the whole batch."""
    return 1 / torch.tensor([max(objects, 1), images])


class Stepper:
    def __init__(
        self,
        network: Network,
        optimiser: Optimiser,
        task: Task,
        recipe: Recipe,
        group: ProcessGroup,
    ) -> None:
        self.network, self.optimiser, self.task = network.train(), optimiser, task
        self.recipe, self.group, self.dtype = recipe, group, optimiser.dtype
        self.weights = [weight for weight in network.parameters() if weight.requires_grad]
        self.gathering = [module for module in network.modules() if isinstance(module, CmBN)]
        self.forward = self._share(_Forward(network, task))

    @contextmanager
    def running(self, mini_batches: int) -> Iterator[None]:
        """Entered once, around the whole training loop."""
        yield

    @contextmanager
    def between_steps(self) -> Iterator[None]:
        """Entered around heavy work between steps, such as validation."""
        yield

    def load(self, plans: Iterable[BatchPlan]) -> Iterator[list[Batch]]:
        processes = loader_processes(self.group.device)
        return load_batches(self.task.batches, plans, processes=processes, pinned=processes > 0)

    def __call__(self, batches: Sequence[Batch], step: int, progress: float) -> Tensor:
        """Learn from this worker's mini-batches. Returns its loss, still on the device."""
        if self.recipe.dropblock:
            torch.manual_seed(hash((self.recipe.seed, step, self.group.rank)))
            self.network.dropblock.rate = self.recipe.dropblock
            self.network.dropblock.size = dropblock_size(progress)
        # The whole batch's counts, so that the gradient is the same however the batch is split.
        objects, images = self.group.total(
            sum(len(batch.objects) for batch in batches),
            sum(len(batch.images) for batch in batches),
        )
        scale = self.group.size * loss_scale(objects, images)
        return self._learn(batches, scale, step, learning_rate(self.recipe, progress))

    def _share(self, forward: nn.Module) -> nn.Module:
        # A timm network can hold layers beyond the last map that we take.
        return self.group.wrap(forward, some_unused=bool(self.network.spec.backbone))

    def _learn(self, batches: Sequence[Batch], scale: Tensor, step: int, lr: float) -> Tensor:
        loss = self._add_gradients(batches, scale)
        self.optimiser.step(step, lr)
        for weight in self.weights:
            weight.grad = None
        return loss

    def _add_gradients(self, batches: Sequence[Batch], scale: Tensor) -> Tensor:
        for norm in self.gathering if len(batches) > 1 else ():
            norm.begin_step()
        losses = []
        for batch in batches:
            with nullcontext() if batch is batches[-1] else self._no_sync():
                loss = self._loss(batch, scale)
                loss.backward()
            losses.append(loss.detach())
        for norm in self.gathering:
            norm.end_step()
        return torch.stack(losses).sum()

    def _loss(self, batch: Batch, scale: Tensor) -> Tensor:
        device = self.group.device
        batch = Batch._make(tensor.to(device, non_blocking=True) for tensor in batch)
        with torch.autocast(device.type, torch.bfloat16, enabled=self.dtype == torch.bfloat16):
            images = to_input(batch.images, device, self.dtype)
            output = self.forward(images, batch.features.to(self.dtype).permute(0, 3, 1, 2))
        return (self.task.loss(output, batch) * scale.to(device, non_blocking=True)).sum()

    def _no_sync(self) -> AbstractContextManager[None]:
        if isinstance(self.forward, nn.parallel.DistributedDataParallel):
            return self.forward.no_sync()
        return nullcontext()
