"""Sets up the process group of Ray Train's workers."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed

from pipeline.cluster.network import use_interface_of
from scnet.gpu import require_gpu


@dataclass
class Rendezvous(TorchConfig):
    """How the workers meet. A `separate` worker, and one that is alone, joins no group.

    Workers on one machine meet through a file in `folder`. Without a folder they use PyTorch's TCP
    store, as in Ray's own backend, which listens on every interface.
    """

    folder: Path | None = None
    separate: bool = False

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        gpus = bool(worker_group.get_resources_per_worker().get("GPU"))
        worker_group.execute(_prepare, gpus)
        size, folder = len(worker_group), backend_config.folder
        if size == 1 or backend_config.separate:
            return
        if folder is None:
            return TorchConfig().backend_cls().on_start(worker_group, backend_config)
        path = str(folder / f"rendezvous-{uuid.uuid4().hex}")  # new for a restart
        backend = "nccl" if gpus else "gloo"
        joining = [
            worker_group.execute_single_async(rank, _join, backend, path, rank, size)
            for rank in range(size)
        ]
        ray.get(joining)


def _prepare(gpu: bool) -> None:
    if gpu:
        require_gpu()
    use_interface_of(ray.util.get_node_ip_address())


def _join(backend: str, path: str, rank: int, size: int) -> None:
    store = distributed.FileStore(path, size)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
