"""Sets up the process group of Ray Train's workers without opening a port."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig
from torch import distributed


@dataclass
class Rendezvous(TorchConfig):
    """The workers meet through a file in `folder`. Without a folder, they form no group.

    Ray's own backend uses PyTorch's TCP store, which listens on every interface.
    """

    folder: Path | None = None

    @property
    def backend_cls(self) -> type[Backend]:
        return _Backend


class _Backend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        if size == 1 or backend_config.folder is None:
            return
        path = str(backend_config.folder / f"rendezvous-{uuid.uuid4().hex}")  # new for a restart
        joining = [
            worker_group.execute_single_async(rank, _join, backend_config.backend, path, rank, size)
            for rank in range(size)
        ]
        ray.get(joining)


def _join(backend: str, path: str, rank: int, size: int) -> None:
    store = distributed.FileStore(path, size)
    distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
