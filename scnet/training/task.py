"""What the loop trains. A task supplies batches, a loss and validation."""

from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
from torch import Tensor

from scnet.data.loader import Batch, Batches
from scnet.model.card import ModelCard
from scnet.model.network import Network
from scnet.training.process_group import ProcessGroup

Detected = Callable[[float, np.ndarray], None]  # an AP, and the rows of `detect_split` behind it


class Task(Protocol):
    goal: str  # the metric that picks the best weights
    batches: Batches
    validation_images: int  # what a validation costs, in images of the training size

    def fill_cache(self, network: Network, group: ProcessGroup) -> Iterator[None]:
        """Do the work that is needed once for each image. It yields often, so it can be stopped."""

    def forward(self, network: Network, images: Tensor, features: Tensor) -> object:
        """The forward pass, in mixed precision. `features` are the batch's encoder features."""

    def loss(self, output: object, batch: Batch) -> Tensor:
        """(2,) in fp32: a sum over the batch's objects, and a sum over its images."""

    def validate(self, network: Network, group: ProcessGroup) -> ModelCard:
        """The card of these weights, with their metrics. Each image counts once."""
