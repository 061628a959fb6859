"""Times a study's candidates before they are trained.

A machine's speed drifts by more than similar networks differ. So each candidate is timed in
alternation with the study's base network. Its latency is the ratio of the two, times the latency of
the base, which is measured once.
"""

import tempfile
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from pipeline.cluster.model_files import ModelFiles, pack, unpacked
from pipeline.config.params import Release, Timing
from pipeline.latency.timing import time_models
from scnet.config.run_config import RunConfig
from scnet.data.shards import Dataset
from scnet.data.tiling import typical_size
from scnet.inference.latency import Latency, write_untrained
from scnet.training.defaults import tiles_of

BASE_SECONDS = 5.0
CANDIDATE_SECONDS = 1.2


class CandidateTimer:
    def __init__(self, base: RunConfig, dataset: Dataset, release: Release, timing: Timing) -> None:
        self._base, self._dataset, self._release, self._timing = base, dataset, release, timing
        self.base_latency: Latency | None = None

    def time(self, config: RunConfig) -> Latency:
        """RuntimeError if the runtime cannot take the network."""
        with unpacked(self._base_model) as base:
            if self.base_latency is None:
                (self.base_latency,) = time_models([base], self._timing, BASE_SECONDS)
            if config.network() == self._base.network():
                return self.base_latency
            with unpacked(self._untrained(config)) as candidate:
                _, own = time_models([base, candidate], self._timing, CANDIDATE_SECONDS)
        # A study may continue on another machine, and stays scaled to the one where it began.
        return replace(
            own,
            median_ms=own.relative * self.base_latency.median_ms,
            paced_ms=own.paced_relative * self.base_latency.paced_ms,
            hardware=self.base_latency.hardware,
        )

    @cached_property
    def _base_model(self) -> ModelFiles:
        return self._untrained(self._base)

    def _untrained(self, config: RunConfig) -> ModelFiles:
        size, release, dataset = config.recipe.size, self._release, self._dataset
        assert size
        with tempfile.TemporaryDirectory(prefix="scnet-") as name:
            folder = Path(name)
            write_untrained(
                folder, config.spec, len(dataset.classes), size, release.format,
                int8=bool(release.int8), tiles=tiles_of(config.recipe, dataset),
                image_size=typical_size(dataset.split("train").sizes),
            )  # fmt: skip
            return pack(folder)
