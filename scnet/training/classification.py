"""The classification task, which pretrains a backbone."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn

from scnet.data.augment import Augmentation, draw_crop
from scnet.data.cache import ImageCache
from scnet.data.loader import Batch, Batches, ClassBatches
from scnet.data.shards import Dataset
from scnet.model.card import ModelCard
from scnet.model.fold import folded
from scnet.model.network import Network
from scnet.training.defaults import RunSize
from scnet.training.device import to_input
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe

_CROP_ROOM = 1.5  # a classifier's images are kept this much larger than its square crops
_VALIDATION_BATCH = 32


class Classification:
    goal = "top1"

    def __init__(
        self, dataset: Dataset, card: ModelCard, recipe: Recipe, run_size: RunSize
    ) -> None:
        self.card = card
        longest = round(card.size * _CROP_ROOM)
        self.batches: Batches = ClassBatches(
            ImageCache(dataset.split("train"), longest), batch=run_size.batch, seed=recipe.seed
        )
        self.images = ImageCache(dataset.split("val"), longest)
        self.validation_images = len(self.images.split)

    def fill_cache(self, network: Network, group: ProcessGroup) -> Iterator[None]:
        return iter(())

    def forward(self, network: Network, images: Tensor, features: Tensor) -> object:
        return network(images)

    def loss(self, output: object, batch: Batch) -> Tensor:
        assert isinstance(output, Tensor)
        total = nn.functional.cross_entropy(
            output.float(), batch.objects[:, 4].long(), reduction="sum", label_smoothing=0.1
        )
        return torch.stack([total, torch.zeros_like(total)])

    def validate(self, network: Network, group: ProcessGroup) -> ModelCard:
        network, share, side = folded(network), group.share(self.validation_images), self.card.size
        rng, right = np.random.default_rng(0), 0
        for start in range(0, len(share), _VALIDATION_BATCH):
            indices = share[start : start + _VALIDATION_BATCH]
            images = np.empty((len(indices), side, side, 3), np.uint8)
            for canvas, index in zip(images, indices, strict=True):
                draw_crop(canvas, self.images[index], Augmentation(), rng)
            logits = network(to_input(torch.from_numpy(images), group.device, torch.float32))
            right += int(
                (logits.argmax(1).cpu().numpy() == self.images.split.labels[indices]).sum()
            )
        return replace(self.card, metrics={"top1": group.total(right)[0] / self.validation_images})
