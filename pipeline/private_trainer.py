"""Ray Train for a private Ray, which has one machine, no dashboard, and no port but loopback's."""

import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import ray
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer
from torch import distributed


class PrivateTrainer(TorchTrainer):
    def __init__(self, *arguments: Any, folder: Path, **options: Any) -> None:
        """The workers find each other through a file in `folder`."""
        super().__init__(*arguments, torch_config=_Config(folder=folder), **options)

    def _create_default_callbacks(self) -> list[Any]:
        """Without the cleaner of placement groups, which end with a private Ray anyway.

        It polls the dashboard, and with none it holds up the end of each run for 12 seconds.
        """
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]


@dataclass
class _Config(TorchConfig):
    folder: Path = Path()

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileRendezvous


class _FileRendezvous(Backend):
    """Ray's own backend uses PyTorch's TCP store, which listens on every interface."""

    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: Any) -> None:
        size = len(worker_group)
        if size == 1:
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
