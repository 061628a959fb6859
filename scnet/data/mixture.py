"""Batches from several datasets, whose classes are matched by name."""

import re
from collections.abc import Sequence

import numpy as np

from scnet.data.loader import Batch, Batches, BatchPlan, ClassMap

# Pascal VOC's names for COCO's classes.
_SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}


def match_classes(own: Sequence[str], wanted: Sequence[str]) -> ClassMap:
    """A dataset's `own` classes among a model's. Case, spaces and punctuation may differ."""

    def plain(name: str) -> str:
        name = re.sub(r"[\s_/-]", "", name.casefold())
        return _SYNONYMS.get(name, name)

    loose = {plain(name): index for index, name in enumerate(wanted)}
    exact = {name: index for index, name in enumerate(wanted)}
    indices = [exact.get(name, loose.get(plain(name), -1)) for name in own]
    return ClassMap(np.array(indices, np.int64), len(wanted))


class MixedBatches(Batches):
    """Every second step is drawn from `main`. The `extra` datasets take the others in turn."""

    def __init__(self, main: Batches, extra: Sequence[Batches]) -> None:
        self.main, self.extra, self.split = main, extra, main.split

    def __getitem__(self, plan: BatchPlan) -> list[Batch]:
        step, odd = divmod(plan.step, 2)
        if not odd:
            return self.main[plan._replace(step=step)]
        step, turn = divmod(step, len(self.extra))
        return self.extra[turn][plan._replace(step=step)]
