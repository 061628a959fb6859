"""Shares out a time budget. It is arithmetic alone: `choice.py` supplies the measurements."""

import math
from dataclasses import dataclass, replace
from itertools import product

from pipeline.budget.sizes import STEP, scaled
from pipeline.project.allocation import Allocation

# Seconds that are not training, measured on two cores where `probe.start_seconds` gave START.
START = 0.16
STAGE, RAY, WORKERS, REPORT = 6.0, 18.0, 8.0, 6.0
RELEASE, EXPORT, ENCODER_EXPORT, POINT = 18.0, 3.0, 25.0, 4.0
CALIBRATION = 10.0
DECODE = 0.004  # of one validation image

# Shares of the time that is left for training. The base detector has the rest.
ACCURATE, SEARCH, FINALISTS = 0.52, 0.1, 0.1
INT8_SHARE, MOST_INT8 = 0.03, 60.0  # of the whole budget, and seconds: for further points in INT8
MOST_RELEASE = 0.3  # of the whole budget, unless one point for each model needs more
LEAST_TRAINING = 0.25  # of the whole budget, even if the fixed costs leave less

FEATURES = 0.5  # the most of its time that a model spends on its encoder's features
LEAST_ACCURATE_SIZE = 0.6  # of the size that suits the data. Below it, the base detector is better.
LEAST_TRIAL, LEAST_ROUNDS, ROUNDS = 12.0, 3, 8  # seconds; rounds of trials
MOST_FINALISTS = 4
SIZES = (0.28, 0.44, 0.62, 0.8)  # of the base detector's, which it is also released at
ACCURATE_SIZES = (0.6,)

type _Model = tuple[int, tuple[int, ...], bool]  # its size, its others, and whether it encodes


@dataclass(frozen=True)
class Costs:
    """What the data costs on this machine."""

    before: float  # the seconds that preparing and measuring took
    train_images: int  # or tiles, if the images are cut up
    val_images: int
    size: int  # the input size that suits the data
    network: float  # seconds for one image of that size through the base detector
    encoder: float = 0.0  # and through the encoder
    slots: int = 2  # how many runs train side by side
    test_images: int = 0
    gpu: bool = False  # training then caches no features. `release` still scores on this CPU.
    slowness: float = 1.0  # how many times as long the fixed costs take here

    def validation(self, size: int) -> float:
        return self.val_images * (DECODE + self.network * (size / self.size) ** 2)

    def features(self, images: int, size: int) -> float:
        return images * self.encoder * (size / self.size) ** 2

    def accurate_sizes(self) -> range:
        """The sizes at which a model with an encoder is of use, the largest first."""
        return range(self.size, math.ceil(LEAST_ACCURATE_SIZE * self.size) - 1, -STEP)

    def can_encode(self, size: int, seconds: float) -> bool:
        """Whether the features leave a run of `seconds` time to train."""
        images = self.train_images + self.val_images
        return self.gpu or self.features(images, size) <= FEATURES * seconds

    def encodable_size(self, seconds: float) -> int | None:
        return next(
            (size for size in self.accurate_sizes() if self.can_encode(size, seconds)), None
        )


@dataclass(frozen=True)
class Base:
    model: str
    size: int
    sizes: tuple[int, ...]  # the others that it is released at
    multi_scale: bool = False
    quantised: bool = False  # whether it needs INT8 to fit the latency budget
    encodes: bool = False


def share_out(
    minutes: float, costs: Costs, base: Base, *, search: bool, encoder: str
) -> Allocation:
    """The allocation with as much as fits: first the accurate model, then the search."""
    sizes = costs.accurate_sizes() if encoder else ()
    wishes = [*product((search, False), sizes), (search, 0), (False, 0)]
    allocation = next(filter(None, (_attempt(60 * minutes, costs, base, *own) for own in wishes)))
    if allocation.accurate:
        allocation = replace(allocation, accurate={"model.encoder": encoder} | allocation.accurate)
    notes = []
    if search and not allocation.search_minutes:
        notes.append(f"The search was left out, since {minutes:g} minutes are too few for it.")
    if encoder and not allocation.accurate:
        notes.append(f"sc-dino was left out, since {minutes:g} minutes are too few for it.")
    return replace(allocation, notes=tuple(notes))


def _attempt(budget: float, costs: Costs, base: Base, search: bool, size: int) -> Allocation | None:
    """`size` is the accurate model's, or 0. None if it or the search would get too little time."""
    finalists = min(max(costs.slots, 2), MOST_FINALISTS)
    models = [(base.size, base.sizes, base.encodes)]
    models += [(base.size // 2, (), False)] * search * finalists
    models += [(size, scaled(size, ACCURATE_SIZES), True)] * bool(size)
    least, whole = _release_seconds(costs, models, quantised=base.quantised)
    whole += 0 if base.quantised else min(INT8_SHARE * budget, MOST_INT8)
    starts = {
        "train": STAGE + RAY + 4,  # it also creates MLflow's database
        "search": STAGE + search * RAY,
        "finalists": STAGE + search * RAY,
        "accurate": bool(size) * (WORKERS if search else RAY),
    }
    seconds = {
        "before": costs.before,
        **{part: costs.slowness * own for part, own in starts.items()},
        "release": max(least, min(whole, MOST_RELEASE * budget)),
        "report": costs.slowness * REPORT,
    }
    free = budget - sum(seconds.values())
    if (search or size) and free < 2 * LEAST_TRAINING * budget:
        return None
    free = max(free, LEAST_TRAINING * budget)
    work = {"search": search * SEARCH, "finalists": search * FINALISTS}
    work |= {"accurate": bool(size) * ACCURATE}
    work = {
        part: free * share for part, share in (work | {"train": 1 - sum(work.values())}).items()
    }

    trial = max(LEAST_TRIAL, 4 * costs.validation(base.size // 2), SEARCH * free / ROUNDS)
    if search and work["search"] < 1.5 * LEAST_ROUNDS * trial:  # timing takes a third of a round
        return None
    if size and not costs.can_encode(size, work["accurate"]):
        return None
    train = {"size": base.size, "minutes": _minutes(work["train"])}
    train |= {"multi_scale": True} if base.multi_scale else {}
    turns = math.ceil(finalists / costs.slots) if finalists >= costs.slots else finalists
    # It counts from before Ray starts, and the last round ends half a round after it.
    searching = costs.slowness * RAY + work["search"] - 0.75 * trial
    return Allocation(
        base.model,
        train,
        base.sizes,
        search_minutes=_minutes(searching) if search else 0.0,
        trial_minutes=_minutes(trial),
        finalists=finalists,
        finalist_minutes=_minutes(FINALISTS * free / turns),
        accurate={"size": size, "minutes": _minutes(work["accurate"])} if size else None,
        accurate_sizes=scaled(size, ACCURATE_SIZES) if size else (),
        seconds={part: round(fixed + work.get(part, 0), 1) for part, fixed in seconds.items()},
    )


def has_time_for_int8(minutes: float, costs: Costs, base: Base) -> bool:
    """Whether `release` would get as far as the INT8 points of this one model."""
    _, whole = _release_seconds(costs, [(base.size, base.sizes, base.encodes)], quantised=True)
    return whole <= MOST_RELEASE * 60 * minutes


def _release_seconds(costs: Costs, models: list[_Model], *, quantised: bool) -> tuple[float, float]:
    """For one point of each model, and for all points. `quantised` adds the first model's INT8."""
    start = costs.slowness * RELEASE
    least = start + sum(_release(costs, (own,), encodes=on) for own, _, on in models)
    whole = start + sum(_release(costs, (own, *more), encodes=on) for own, more, on in models)
    if quantised:
        whole += costs.slowness * CALIBRATION + _release(costs, (models[0][0],) * 3, encodes=False)
    return least, whole


def _release(costs: Costs, sizes: tuple[int, ...], *, encodes: bool) -> float:
    """Exporting one model, and scoring, timing and registering it at each size."""
    scoring = (costs.validation(s) + encodes * costs.features(costs.val_images, s) for s in sizes)
    splits = 1 + costs.test_images / costs.val_images
    fixed = (ENCODER_EXPORT if encodes else EXPORT) + POINT * len(sizes)
    return costs.slowness * fixed + splits * sum(scoring)


def _minutes(seconds: float) -> float:
    return max(round(seconds / 60, 2), 0.01)
