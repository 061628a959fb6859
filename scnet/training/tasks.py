"""What the loop trains. A task supplies batches, a loss and validation."""

from dataclasses import replace
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from scnet.data.augment import Augmentation, draw_crop
from scnet.data.cache import ImageCache
from scnet.data.loader import Batches, ClassBatches, DetectionBatches
from scnet.data.shards import Dataset
from scnet.evaluation.evaluate import detect_split, labelled_truth, summarise
from scnet.inference.detector import Detector
from scnet.model.card import ModelCard
from scnet.model.fold import folded
from scnet.model.network import Network, SCNet
from scnet.training.candidates import BatchObjects
from scnet.training.defaults import RunSize
from scnet.training.device import to_input
from scnet.training.losses import detection_loss
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe

_CROP_ROOM = 1.5  # a classifier's images are kept this much larger than its square crops
_VALIDATION_BATCH = 32


class Task(Protocol):
    goal: str  # the metric that picks the best weights
    batches: Batches
    validation_images: int

    def forward(self, network: Network, images: Tensor) -> object:
        """The network's part of the loss, in mixed precision."""

    def loss(self, output: object, objects: Tensor, ignored: Tensor) -> Tensor:
        """A sum over the rows of a `Batch`, in fp32."""

    def validate(self, network: Network, group: ProcessGroup) -> ModelCard:
        """The card of these weights, with their metrics. Each image counts once."""


class Detection:
    goal = "ap"

    def __init__(
        self, dataset: Dataset, card: ModelCard, recipe: Recipe, run_size: RunSize
    ) -> None:
        self.dataset, self.card, self.targets = dataset, card, recipe.targets
        self.batches: Batches = DetectionBatches(
            dataset.split("train"), longest=card.size, batch=run_size.batch, seed=recipe.seed
        )
        self.validation_images = len(dataset.split("val"))
        labelled_truth(dataset, "val")  # with nothing to score against, fail before training

    def forward(self, network: Network, images: Tensor) -> object:
        assert isinstance(network, SCNet)
        return network.predict(images)

    def loss(self, output: object, objects: Tensor, ignored: Tensor) -> Tensor:
        assert isinstance(output, tuple)
        maps, anchors = output
        truth = BatchObjects.from_rows(objects), BatchObjects.from_rows(ignored)
        return detection_loss(
            maps, anchors, *truth, kind=self.targets, centre=self.card.spec.centre
        )

    def validate(self, network: Network, group: ProcessGroup) -> ModelCard:
        assert isinstance(network, SCNet)
        detector = Detector.from_network(network, self.card)
        rows = detect_split(detector, self.dataset, "val", group.share(self.validation_images))
        result = summarise(self.dataset, "val", np.concatenate(group.gather(rows)))
        return replace(self.card, metrics=result.metrics, threshold=result.threshold)


class Classification:
    goal = "top1"

    def __init__(
        self, dataset: Dataset, card: ModelCard, recipe: Recipe, run_size: RunSize
    ) -> None:
        self.card = card
        longest = round(card.size * _CROP_ROOM)
        self.batches: Batches = ClassBatches(
            dataset.split("train"), longest=longest, batch=run_size.batch, seed=recipe.seed
        )
        self.images = ImageCache(dataset.split("val"), longest)
        self.validation_images = len(self.images.split)

    def forward(self, network: Network, images: Tensor) -> object:
        return network(images)

    def loss(self, output: object, objects: Tensor, ignored: Tensor) -> Tensor:
        assert isinstance(output, Tensor)
        return nn.functional.cross_entropy(
            output.float(), objects[:, 4].long(), reduction="sum", label_smoothing=0.1
        )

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
