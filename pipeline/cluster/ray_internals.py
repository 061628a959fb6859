"""Every use of Ray's private API, each with the reason why no public one will do."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


@contextmanager
def loopback_only() -> Iterator[None]:
    """Keep a `ray.init("local")` in this block from contacting or listening to the network.

    Ray's API server queries the clouds' metadata addresses even with usage statistics off, and has
    no switch. Ray also reads its loopback variable on import, which may be before we have set it.
    """
    from ray._private import ray_constants as constants
    from ray._private.node import Node

    node: Any = Node
    before = node.start_api_server, constants.ENABLE_RAY_CLUSTER
    node.start_api_server = lambda *arguments, **options: None
    constants.ENABLE_RAY_CLUSTER = os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] != "0"
    try:
        yield
    finally:
        node.start_api_server, constants.ENABLE_RAY_CLUSTER = before


def skip_placement_group_cleaner(trainer: Any) -> None:
    """The cleaner polls the dashboard. Without one, it delays the end of a run by 12 seconds."""
    create = trainer._create_default_callbacks
    trainer._create_default_callbacks = lambda: [
        item for item in create() if type(item).__name__ != "PlacementGroupCleanerCallback"
    ]


def set_run_id(trainer: Any, run_id: str) -> None:
    """Ray holds a lost driver's workers for three minutes, unless a run with its id takes them."""
    object.__setattr__(trainer.train_run_context, "run_id", run_id)


def keep_idle_workers(tune_controller: Any, trial: Any, count: int) -> None:
    """With no trial pending, Tune ends all workers but one. A new one takes seconds to start."""
    tune_controller._tune_controller._actor_cache.increase_max(trial.placement_group_factory, count)


def job_client(address: str, timeout: tuple[float, float]) -> Any:
    """A `JobSubmissionClient` with timeouts to connect and to read. Ray's own waits for ever."""
    from ray.job_submission import JobSubmissionClient

    class Client(JobSubmissionClient):
        def _do_request(self, *arguments: Any, **options: Any) -> Any:
            options.setdefault("timeout", timeout)
            return super()._do_request(*arguments, **options)

    return Client(address)
