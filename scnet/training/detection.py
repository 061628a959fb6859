"""The detection task, with a frozen encoder's features as an input or as a teacher."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import replace
from functools import cached_property
from itertools import batched
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import Tensor

from scnet.data.cache import ImageCache
from scnet.data.letterbox import letterbox
from scnet.data.loader import Batch, Batches, DetectionBatches, FeatureSource
from scnet.data.mixture import MixedBatches, match_classes
from scnet.data.shards import Dataset, Split
from scnet.data.tiled_split import TiledSplit
from scnet.data.tiling import tile_count, typical_size
from scnet.errors import UserError
from scnet.evaluation.evaluate import detect_split, labelled_truth, summarise
from scnet.inference.detector import Detector
from scnet.model.card import ModelCard
from scnet.model.network import Network, SCNet
from scnet.model.spec import ENCODER_CHANNELS
from scnet.training import distillation
from scnet.training.candidates import BatchObjects
from scnet.training.defaults import RunSize
from scnet.training.device import compute_dtype, image_cache_bytes, to_input
from scnet.training.feature_cache import FeatureCache, caches_features
from scnet.training.losses import detection_loss
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.task import Detected

if TYPE_CHECKING:
    from scnet.model.encoder import Encoder

_FIT_IMAGES, _FIT_SIZE = 32, 288  # image count and size for fitting an encoder's PCA
_AT_ONCE = 4  # validation images between two looks at the clock


class Detection:
    goal = "ap"

    def __init__(
        self, dataset: Dataset, network: Network, card: ModelCard, recipe: Recipe,
        run_size: RunSize, group: ProcessGroup, extra: Sequence[Dataset] = (),
        detected: Detected = lambda ap, rows: None,
    ) -> None:  # fmt: skip
        """With a teacher, this adds a `distiller` to `network`."""
        assert isinstance(network, SCNet)
        labelled_truth(dataset, "val")  # with nothing to score against, fail before training
        self.dataset, self.card, self.recipe = dataset, card, recipe
        self.detected = detected
        self.validation_images = tile_count(dataset.split("val").sizes, card.tiles)
        train = _samples(dataset, card, recipe)
        self.encoder = _encoder(network, recipe, train, group)
        if recipe.teacher:
            network.distiller = distillation.Distiller(network).to(group.device)

        self.dtype = compute_dtype(group.device, recipe.precision)
        self.cache, features = None, None
        if self.encoder and caches_features(group.device):
            self.cache = FeatureCache(self.encoder, self.dtype)
            features = FeatureSource(self.cache, ENCODER_CHANNELS, views=True)
            if recipe.teacher:
                features = FeatureSource(self.cache, distillation.CHANNELS, views=False)

        def batches_of(source: Dataset, split: Split | TiledSplit) -> DetectionBatches:
            names = source.classes if source.kind == "detection" else ()
            classes = match_classes(names, card.classes)
            if not (recipe.teacher or (classes.indices >= 0).any()):
                raise UserError(
                    "An extra dataset has no labels of the model's classes, so it needs a teacher."
                )
            return DetectionBatches(
                ImageCache(split, card.size, image_cache_bytes(group) // (1 + len(extra))),
                classes,
                batch=run_size.batch,
                seed=recipe.seed,
                features=features,
            )

        self._main = batches_of(dataset, train)
        self.batches: Batches = self._main
        if extra:
            others = [batches_of(own, _samples(own, card, recipe, extra=True)) for own in extra]
            self.batches = MixedBatches(self.batches, others)

    def fill_cache(self, network: Network, group: ProcessGroup) -> Iterator[None]:
        """The features of the validation images, and then of the first epoch in its order."""
        assert isinstance(network, SCNet)
        if not self.cache:
            return
        if network.encoder:
            detector, share = self._detector(network), group.share(len(self.dataset.split("val")))
            for some in batched(share, _AT_ONCE, strict=False):
                detect_split(detector, self.dataset, "val", some)
                yield
        for index in self._main.first_epoch()[group.rank :: group.size]:
            if self.cache.full:
                return
            self._main.source(index)
            yield

    def forward(self, network: Network, images: Tensor, features: Tensor) -> object:
        assert isinstance(network, SCNet)
        if self.encoder and not self.cache:
            with torch.autocast(images.device.type, enabled=False):
                features = self._live_encoder(images)
        maps = network.features(images, features)
        return *network.predict(maps), network.distiller and network.distiller(maps), features

    @cached_property  # lazy, since a checkpoint may replace the encoder's projection
    def _live_encoder(self) -> Encoder:
        assert self.encoder
        return self.encoder.copy_in(self.dtype)

    def loss(self, output: object, batch: Batch) -> Tensor:
        assert isinstance(output, tuple)
        maps, anchors, predicted, features = output
        truth = BatchObjects.from_rows(batch.objects), BatchObjects.from_rows(batch.ignored)
        boxes = detection_loss(
            maps, anchors, *truth, batch.labelled, kind=self.recipe.targets,
            centre=self.card.spec.centre,
        )  # fmt: skip
        if not predicted:
            return torch.stack([boxes, torch.zeros_like(boxes)])
        distance = distillation.distillation_loss(predicted, features)
        return torch.stack([boxes, self.recipe.distillation * distance])

    def validate(self, network: Network, group: ProcessGroup) -> ModelCard:
        assert isinstance(network, SCNet)
        share = group.share(len(self.dataset.split("val")))
        rows = detect_split(self._detector(network), self.dataset, "val", share)
        rows = np.concatenate(group.gather(rows))
        result = summarise(self.dataset, "val", rows)
        self.detected(result.metrics["ap"], rows)
        return replace(self.card, metrics=result.metrics, threshold=result.threshold)

    def _detector(self, network: SCNet) -> Detector:
        if network.encoder and self.cache:
            network = deepcopy(network, {id(network.encoder): self.cache.as_encoder()})
        return Detector.from_network(network, self.card)


def _samples(
    dataset: Dataset, card: ModelCard, recipe: Recipe, *, extra: bool = False
) -> Split | TiledSplit:
    """The training images or their tiles. An extra dataset is cut only if its images are large."""
    split = dataset.split("train")
    if not card.tiles or (extra and max(typical_size(split.sizes)) < 2 * card.tiles[0]):
        return split
    return TiledSplit(split, card.tiles, card.size, recipe.min_visible)


def _encoder(
    network: SCNet, recipe: Recipe, split: Split | TiledSplit, group: ProcessGroup
) -> Encoder | None:
    """The network's own encoder or its teacher, with its PCA fitted to `split` if it has none."""
    encoder = network.encoder
    if recipe.teacher:
        from scnet.model.encoder import Encoder  # importing timm takes seconds

        if encoder:
            raise UserError(
                "This network has an encoder's features already, so it takes no teacher."
            )
        encoder = Encoder(recipe.teacher)
        encoder.load_pretrained(recipe.teacher)
        encoder.to(group.device)
    if encoder and not encoder.fitted:
        chosen = np.random.default_rng(0).permutation(len(split))[:_FIT_IMAGES].tolist()
        images = (letterbox(split.image(index, _FIT_SIZE), _FIT_SIZE) for index in chosen)
        encoder.fit(
            to_input(torch.from_numpy(image)[None], group.device, torch.float32) for image in images
        )
        group.broadcast(encoder.buffers())
    return encoder
