"""The connection to Ray: an existing cluster, or a private one for this process."""

import os
import shlex
import socket
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from pipeline import logs
from pipeline.cluster.ray_internals import loopback_only
from scnet.errors import UserError
from scnet.offline import SWITCHES

_CONNECT_SECONDS = 10

_TUNING = {
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",  # Ray notices a run's end only at a check
    # How long a restart waits for a node that may be gone, before it goes on without it.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "15",
    # Tune's own handler would end a search on Ctrl-C as if its budget were spent.
    "TUNE_DISABLE_SIGINT_HANDLER": "1",
    "TUNE_MAX_PENDING_TRIALS_PG": "1000",  # a round's workers start together, not one by one
}
_PRIVATE = {
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # on any system, this keeps Ray on loopback
    "RAY_worker_niceness": "0",  # or any busy program starves a run limited by minutes
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # a local node is never preempted
    "RAY_TRAIN_METRICS_ENABLED": "0",  # they are for the dashboard
}


def is_private() -> bool:
    """Whether `connected` starts its own Ray, rather than joining a cluster."""
    return os.environ.get("RAY_ADDRESS", "") in ("", "local")


@contextmanager
def connected() -> Iterator[None]:
    """Attach to the cluster at `RAY_ADDRESS`, or run a private Ray on loopback for the block."""
    import ray

    if ray.is_initialized():
        yield
        return
    defaults = _TUNING | (_PRIVATE if is_private() else {})
    for name, value in defaults.items():
        os.environ.setdefault(name, value)
    logs.divert()
    try:
        if is_private():
            _start_local()
        else:
            _attach(os.environ["RAY_ADDRESS"])
        logs.divert()  # ray.init removes the handlers of its logger
        yield
    finally:
        ray.shutdown()


def _start_local() -> None:
    import ray

    # Except on Windows, Ray gives the shell this path unquoted: a space would stop every worker.
    python = sys.executable if sys.platform == "win32" else shlex.quote(sys.executable)
    with loopback_only():
        ray.init(
            "local",
            num_gpus=0 if sys.platform == "darwin" else None,  # Ray counts Apple's; we need CUDA
            include_dashboard=False,
            configure_logging=False,
            log_to_driver=False,
            runtime_env={"py_executable": python} if python != sys.executable else None,
        )


def _attach(address: str) -> None:
    import ray
    from ray.exceptions import AuthenticationError

    host, _, port = address.rpartition(":")
    if "://" in address:
        raise UserError(
            "RAY_ADDRESS must be `auto` or HOST:PORT, on a node of the cluster. From another "
            "machine, use `scnet submit --address`."
        )
    switches = {name: os.environ[name] for name in SWITCHES}
    try:
        if host:  # Ray would keep trying for many minutes
            socket.create_connection((host.strip("[]"), int(port)), _CONNECT_SECONDS).close()
        ray.init(
            address,
            configure_logging=False,
            log_to_driver=False,
            runtime_env={"env_vars": switches},
        )
    except (OSError, RuntimeError, ValueError, AuthenticationError) as error:
        raise UserError(f"Cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from None
