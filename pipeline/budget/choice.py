"""Chooses the base detector and its size, from measurements of the data on this machine."""

import time
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from pipeline.budget import probe
from pipeline.budget.memo import Memo
from pipeline.budget.shares import (
    ACCURATE,
    ACCURATE_SIZES,
    LEAST_ACCURATE_SIZE,
    SIZES,
    START,
    Base,
    Costs,
    has_time_for_int8,
    share_out,
)
from pipeline.budget.sizes import SMALLEST, STEP, largest_within, rounded, scaled
from pipeline.cluster.resources import trial_resources
from pipeline.project.allocation import Allocation
from pipeline.project.folder import Project
from pipeline.project.ledger import EARLIER_STAGES, IMPORTS, seconds_spent
from pipeline.project.plan import ACCURATE_MODEL, base_detector
from scnet.config.presets import load_preset
from scnet.config.run_config import RunConfig
from scnet.config.start import DEFAULT_MODEL
from scnet.data.shards import Dataset
from scnet.data.tiling import tile_count
from scnet.errors import UserError
from scnet.model.card import read_card
from scnet.pretrained import pretrained_folder
from scnet.settings import key_fields
from scnet.training.defaults import RunSize, run_size_of

AIM = 0.85  # of the latency budget. An untrained network is timed, and has no boxes to select.
LADDER = (0.2, 0.35, 0.5, 0.75)  # of the size that suits the data: where latency is measured
SMALLER = (0.8,)  # of the size that fits: released too, in case the timing was too hopeful
INT8_SIZE = 1.35  # of the size that fits in float, where INT8 is twice as fast
LARGER_MODEL = "sc-small"
LARGER_EPOCHS = 150  # with time for fewer, the smaller model's extra steps are worth more
_PASSES_A_SAMPLE = 1.5  # a training window, forward and backward, against a whole image forward


class Planner:
    """`nodes` are the resources of the machines that will train, and `parent` is `train.from`."""

    def __init__(
        self, project: Project, nodes: list[dict[str, float]], parent: Path | None
    ) -> None:
        self._project, self._params, self._parent = project, project.params, parent
        self._nodes, self._dataset = nodes, Dataset(project.dataset)
        self._started = time.monotonic() - IMPORTS
        self.memo = Memo(project.storage, self._dataset.fingerprint)

    def allocate(self) -> Allocation:
        encoder = self._params.accurate.encoder or ""
        if not encoder or self._config(DEFAULT_MODEL).spec.encoder:
            return self._allocate("")
        allocation = self._allocate(encoder)
        try:
            if allocation.accurate or allocation.model == ACCURATE_MODEL:
                self.memo.once(("fetched", encoder), partial(probe.fetch, encoder))
        except UserError:  # it is not stored, so the next run tries again
            allocation = self._allocate("")
            note = f"{ACCURATE_MODEL} was left out, since {encoder} could not be downloaded."
            return replace(allocation, notes=(*allocation.notes, note))
        return allocation

    def _allocate(self, encoder: str) -> Allocation:
        minutes, limit = self._params.minutes, self._params.latency_budget_ms
        assert minutes
        fitting = None if limit is None else self._best_within(AIM * limit, encoder)
        base = fitting or self._base(self._models("")[-1], smallest=limit is not None)
        spec = self._config(base.model).spec
        encoder = "" if limit is not None else encoder
        costs = self._costs(base.model, spec.encoder or encoder)
        before = self.memo.once(("before", limit), self._seconds_so_far)
        search = not (fitting or base.encodes) and self._may_search()
        costs = replace(costs, before=before)
        allocation = share_out(minutes, costs, base, search=search, encoder=encoder)
        return replace(allocation, accurate_own=self._params.accurate.overrides)

    def _may_search(self) -> bool:
        search = self._params.search
        is_table = "rows" in load_preset("search", search.preset, self._project.root)
        return not is_table and 0 not in (search.trials, search.minutes)

    def _seconds_so_far(self) -> float:
        return seconds_spent(self._project, EARLIER_STAGES) + time.monotonic() - self._started

    def _models(self, encoder: str) -> list[str]:
        """The models worth training in this time, the most accurate first."""
        params = self._params
        if params.model.name or self._parent:
            return [params.model.name or DEFAULT_MODEL]
        if base_detector(self._project, DEFAULT_MODEL, {}, None)[1] != pretrained_folder(
            DEFAULT_MODEL
        ):
            return [DEFAULT_MODEL]
        larger = params.latency_budget_ms and self._larger_model_pays()
        return [ACCURATE_MODEL] * bool(encoder) + [LARGER_MODEL] * bool(larger) + [DEFAULT_MODEL]

    def _larger_model_pays(self) -> bool:
        """It needs a better start than the default model's, and time to use its capacity."""
        folders = map(pretrained_folder, (LARGER_MODEL, DEFAULT_MODEL))
        theirs, ours = (read_card(folder).metrics["ap"] for folder in folders if folder)
        costs = self._costs(LARGER_MODEL, "")
        epoch = _PASSES_A_SAMPLE * costs.network * costs.train_images
        return theirs > ours and (costs.gpu or LARGER_EPOCHS * epoch <= self._seconds)

    def _base(self, model: str, *, smallest: bool = False) -> Base:
        """The model at the size that suits the data and the time, whatever its latency."""
        size, encoder = self._suitable_size(model), self._config(model).spec.encoder
        if encoder and not self._fixed_size:
            costs = self._costs(model, encoder)
            size = costs.encodable_size(self._seconds) or rounded(LEAST_ACCURATE_SIZE * size)
        if smallest and not self._fixed_size:
            size = SMALLEST
        if encoder:
            return Base(model, size, scaled(size, ACCURATE_SIZES), encodes=True)
        return Base(model, size, scaled(size, SIZES), multi_scale=True)

    def _best_within(self, limit_ms: float, encoder: str) -> Base | None:
        """The last model may be of any size. The others must fit at one where they are better."""
        *better, last = self._models(encoder)
        for model in (*better, last):
            base = self._base(model)
            least = LEAST_ACCURATE_SIZE if base.encodes else 1
            floor = SMALLEST if model == last else rounded(least * self._suitable_size(model))
            if model != last and base.encodes and self._is_out_of_reach(model, floor, limit_ms):
                continue
            if size := self._largest_size(model, floor, base.size, limit_ms):
                return self._around(base, size)
        return None

    def _around(self, base: Base, size: int) -> Base:
        """`size` fits as it is. `release` times its neighbours too, and keeps what really fits."""
        release = self._params.release
        fixed = base.encodes or size == base.size
        if not fixed and release.int8 is None and release.format != "torch":
            # In INT8 a larger input fits. One run at several scales serves either outcome.
            top = min(rounded(INT8_SIZE * size), base.size)
            others = (size - STEP, *(size * factor for factor in SMALLER), size, (size + top) / 2)
            sizes = scaled(top, [other / top for other in others])
            larger = Base(base.model, top, sizes, multi_scale=True, quantised=True)
            if has_time_for_int8(self._params.minutes or 0, self._costs(base.model, ""), larger):
                return larger
        sizes = scaled(size, [*SMALLER, 1 - STEP / size, 1 if fixed else 1 + STEP / size])
        return Base(base.model, size, sizes[-1:] if base.encodes else sizes, encodes=base.encodes)

    def _is_out_of_reach(self, model: str, size: int, limit_ms: float) -> bool:
        """Exporting an encoder in order to time it takes long, so clear cases go without."""
        costs = self._costs(model, self._config(model).spec.encoder)
        on_this_cpu = not self._params.timing.node and self._params.release.format != "torch"
        too_slow = on_this_cpu and 1000 * costs.features(1, size) > 3 * limit_ms
        return too_slow or not costs.encodable_size(self._seconds)

    def _largest_size(self, model: str, floor: int, top: int, limit_ms: float) -> int | None:
        sizes = sorted({floor, *(size for size in scaled(top, LADDER) if size > floor), top})
        sizes = [top] if self._fixed_size else sizes
        spec, params, tiles = self._config(model).spec, self._params, self._run_size(model).tiles
        where = params.release.format, bool(params.release.int8), key_fields(params.timing)
        measure = partial(probe.latencies, spec, self._dataset, tiles, sizes, params)
        timed = self.memo.once(("latency", key_fields(spec), tiles, sizes, where), measure)
        return largest_within(sizes, timed, limit_ms)

    def _costs(self, model: str, encoder: str) -> Costs:
        train, run = self._dataset.split("train"), self._run_size(model)
        sides = np.sort(train.sizes, axis=1)
        size, filled = run.size, 1 if run.tiles else float(np.mean(sides[:, 0] / sides[:, 1]))
        spec, features = self._config(model).spec, 0.0
        measure = partial(probe.network_seconds, spec, size)
        network = filled * self.memo.once(("network", key_fields(spec), size), measure)
        if encoder:
            side = rounded(size * filled**0.5)  # a square of an average image's area
            measure = partial(probe.encoder_seconds, encoder, side)
            features = self.memo.once(("encoder", encoder, side), measure)
        cluster = self._params.cluster
        slots = 1 if cluster.workers or cluster.trial_workers > 1 else self._slots
        val, test = (
            tile_count(self._dataset.split(name).sizes, run.tiles)
            if name in self._dataset.splits
            else 0
            for name in ("val", "test")
        )
        slowness = max(self.memo.once("start", probe.start_seconds) / START, 1)
        machine = self._has_gpu, slowness
        return Costs(0, run.images, val, size, network, features, slots, test, *machine)

    @cached_property
    def _slots(self) -> int:
        return self.memo.once("slots", lambda: trial_resources(self._nodes).count)

    @cached_property
    def _has_gpu(self) -> bool:
        return self.memo.once("gpu", lambda: any(node.get("GPU") for node in self._nodes))

    def _config(self, model: str) -> RunConfig:
        length = {"minutes": (1 - ACCURATE) * self._seconds / 60}  # it affects the size
        return base_detector(self._project, model, length, self._parent)[0]

    def _suitable_size(self, model: str) -> int:
        return self._run_size(model).size

    def _run_size(self, model: str) -> RunSize:
        return run_size_of(self._config(model).recipe, self._dataset)

    @property
    def _fixed_size(self) -> bool:
        return self._params.train.overrides.get("size") is not None

    @property
    def _seconds(self) -> float:
        """Roughly the time that one model would have to itself."""
        return 0.8 * 60 * (self._params.minutes or 0)
