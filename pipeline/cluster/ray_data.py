"""Prepares a dataset: a large one on Ray Data, and a small one in threads."""

import logging
import pickle
from collections.abc import Callable, Iterator, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path

from pipeline.cluster.connection import connected, is_private
from scnet.data.limits import LOSS_SHARE
from scnet.data.packing import PackedShard, ShardTask, map_in_threads
from scnet.data.prepare import prepare
from scnet.data.shards import Dataset
from scnet.machine import machine_cores
from scnet.progress import say

# Below both of these, threads finish sooner, since Ray takes seconds to start.
LARGE_IMAGES = 100_000
LARGE_BYTES = 4 << 30
FEW_CORES = 4  # on one machine with up to this many cores, threads are as fast as Ray


def prepare_dataset(
    source: Path,
    out: Path,
    *,
    layout: str | None = None,
    use_ray: bool | None = None,
    earlier: Mapping[int, str] | None = None,
    max_loss: float = LOSS_SHARE,
) -> Dataset:
    """Prepare `source` into `out`. The result is the same with Ray and without."""

    def mapper(
        function: Callable[[ShardTask], PackedShard], jobs: Sequence[ShardTask]
    ) -> Iterator[PackedShard]:
        on_ray = _ray_is_faster(jobs) if use_ray is None else use_ray
        return (map_on_ray if on_ray and _nodes_reach(source, out) else map_in_threads)(
            function, jobs
        )

    return prepare(source, out, layout=layout, mapper=mapper, earlier=earlier, max_loss=max_loss)


def _nodes_reach(source: Path, out: Path) -> bool:
    """Ray's workers read the source and write the shards themselves."""
    if is_private():
        return True
    from pipeline.cluster.checks import all_nodes_share

    with connected():
        shared = all_nodes_share(out.resolve().parent, source.resolve())
    if not shared:
        say("Not every node sees the source, so this machine packs it alone.")
    return shared


def _ray_is_faster(jobs: Sequence[ShardTask]) -> bool:
    if not find_spec("ray") or (is_private() and machine_cores() <= FEW_CORES):
        return False
    sizes = [blob.size for job in jobs for blob in job.blobs]
    return len(sizes) >= LARGE_IMAGES or sum(sizes) >= LARGE_BYTES


def map_on_ray(
    function: Callable[[ShardTask], PackedShard], jobs: Sequence[ShardTask]
) -> Iterator[PackedShard]:
    """Pack each shard in a Ray Data task."""
    import ray.data

    # Jobs and results are opaque to Ray Data, and pass only between this process and its workers.
    def run(row: dict[str, bytes]) -> dict[str, bytes]:
        return {"packed": pickle.dumps(function(pickle.loads(row["job"])))}

    with connected():
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        context = ray.data.DataContext.get_current()
        context.enable_progress_bars = context.print_on_execution_start = False
        rows = [{"job": pickle.dumps(job)} for job in jobs]
        results = ray.data.from_items(rows, override_num_blocks=len(rows)).map(run)
        for row in results.iter_rows():
            yield pickle.loads(row["packed"])
