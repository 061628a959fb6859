"""Prediction on a Ray cluster, whose nodes all see the files at the same paths."""

import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import ray

from pipeline.cluster.checks import check_gpus
from pipeline.cluster.connection import connected
from pipeline.cluster.model_files import pack, unpacked
from pipeline.cluster.resources import nodes, prediction_resources
from pipeline.cluster.waiting import wait_for_nodes
from scnet.api.loading import load
from scnet.inference.drawings import Drawings
from scnet.inference.predict import Prediction, Predictor, Skipped
from scnet.model.card import read_card

FILES_PER_BLOCK = 256


def predict_on_cluster(
    model: Path,
    files: Iterable[Path],
    threshold: float | None,
    drawings: Drawings | None,
    *,
    exact: bool,
    **options: Any,
) -> Iterator[Prediction | Skipped]:
    """What a `Predictor` gives, in the same order, from one worker a GPU or else one a core."""
    paths = [os.fsencode(path) for path in files]
    with connected():
        gpu = read_card(model).runtime == "torch" and not exact
        workers = wait_for_nodes(lambda: prediction_resources(nodes(), len(paths), gpu=gpu))
        if workers.gpus:
            check_gpus()
        context = ray.data.DataContext.get_current()
        context.execution_options.preserve_order = True
        context.enable_progress_bars = False
        # A registered model is cached on this machine alone, so its files travel with the job.
        model_files = ray.put(pack(model))
        blocks = max(workers.count, len(paths) // FILES_PER_BLOCK)
        results = ray.data.from_items(paths, override_num_blocks=blocks).map_batches(
            _Worker,
            fn_constructor_args=([model_files], Path.cwd(), threshold, drawings, exact, options),
            batch_size=max(len(paths) // blocks, 1),
            batch_format="pyarrow",
            compute=ray.data.ActorPoolStrategy(size=workers.count),
            num_cpus=workers.cpus,
            num_gpus=workers.gpus,
        )
        for row in results.iter_rows():
            yield ray.cloudpickle.loads(row["result"])


class _Worker:
    def __init__(
        self,
        model: list[Any],
        here: Path,
        threshold: float | None,
        drawings: Drawings | None,
        exact: bool,
        options: dict[str, Any],
    ) -> None:
        with unpacked(ray.get(model[0])) as folder:
            self.predictor = Predictor(load(folder, exact=exact), threshold, drawings, **options)
        if here.is_dir():  # where relative paths start
            os.chdir(here)

    def __call__(self, batch: Any) -> dict[str, list[bytes]]:
        files = [Path(os.fsdecode(path)) for path in batch["item"].to_pylist()]
        return {"result": [ray.cloudpickle.dumps(result) for result in self.predictor(files)]}
