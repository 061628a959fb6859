"""Checks that every node runs the same code, reaches the same files and can use its GPUs."""

import platform
import uuid
from contextlib import suppress
from importlib import metadata
from pathlib import Path

from pipeline.cluster.failures import user_error_in
from pipeline.cluster.resources import Node, live_nodes, on_node
from pipeline.cluster.storage import StoragePath
from pipeline.dependencies import study_code
from scnet.errors import UserError

ANSWER_SECONDS = 120


def check_nodes(state: StoragePath, folder: Path | None) -> None:
    """`folder` is the project's, if `state` is inside it and not in `cluster.storage`."""
    ours = _versions()
    for node, (theirs, problem) in _ask_nodes(state):
        if differing := [name for name in ours if theirs[name] != ours[name]]:
            raise UserError(
                f"{node} has {differing[0]} {theirs[differing[0]]}, and this machine has "
                f"{ours[differing[0]]}. Install the same versions on every node."
            )
        if problem and not folder:
            raise UserError(
                f"{node} cannot use cluster.storage: {problem}. Give every node the same mount, "
                "or before `ray start` credentials that may read, write and delete in the bucket."
            )
        if problem:
            raise UserError(
                f"{node} does not share the folder {folder}. Set cluster.storage in "
                "params.yaml to an s3:// address, or to a path that every node mounts."
            )


def all_nodes_share(folder: Path, *others: Path) -> bool:
    """Whether every node can write in `folder`, and has the `others`."""
    return not any(problem for _, (_, problem) in _ask_nodes(StoragePath(str(folder)), *others))


def check_gpus() -> None:
    """Refuse a node that declares a GPU which PyTorch cannot use."""
    import ray

    from scnet.gpu import require_gpu

    # A process that has started CUDA ignores the GPU that Ray gives it later, so it is not reused.
    having = [node for node in live_nodes() if node.resources.get("GPU")]
    for answer in [on_node(node, require_gpu, max_calls=1).remote() for node in having]:
        try:
            ray.get(answer, timeout=ANSWER_SECONDS)
        except ray.exceptions.RayError as error:  # if the node is lost or slow, its workers check
            if mistake := user_error_in(error):
                raise mistake from None


def check_writable(store: StoragePath) -> None:
    """Refuse a storage in which this machine cannot write or delete."""
    probe = _write_probe(store)
    try:
        probe.remove()
    except OSError as error:
        raise UserError(f"Cannot delete from the storage: {error}.") from None


def _write_probe(store: StoragePath) -> StoragePath:
    """Write a test file in a new folder under `store`, and return that folder."""
    probe = store / f".probe-{uuid.uuid4().hex}"
    try:
        (probe / "asked").write(b"")
    except OSError as error:
        raise UserError(
            f"Cannot write to the storage: {error}. Check cluster.storage, and for S3 that the "
            "bucket exists, the credentials and AWS_ENDPOINT_URL."
        ) from None
    return probe


def _ask_nodes(store: StoragePath, *paths: Path) -> list[tuple[Node, tuple[dict[str, str], str]]]:
    import ray

    probe, answers = _write_probe(store), []
    try:
        asked = [(node, on_node(node, _inspect).remote(probe, paths)) for node in live_nodes()]
        for node, answer in asked:
            try:
                answers.append((node, ray.get(answer, timeout=ANSWER_SECONDS)))
            except ray.exceptions.GetTimeoutError:
                answers.append((node, (_versions(), f"no answer in {ANSWER_SECONDS} seconds")))
            except ray.exceptions.RayError as error:
                if node in live_nodes():  # a node that has just left is not an error
                    cause = str(error).strip().splitlines()[-1]
                    raise UserError(
                        f"{node} cannot run scnet: {cause} Install scnet[all] on every node."
                    ) from None
    finally:
        with suppress(OSError):
            probe.remove()
    return answers


def _inspect(probe: StoragePath, paths: tuple[Path, ...]) -> tuple[dict[str, str], str]:
    """Runs on a node. Returns its versions, and a message if it cannot reach the files."""
    try:
        if (probe / "asked").read() is None or not all(path.exists() for path in paths):
            return _versions(), "it does not see the files that are there"
        (answer := probe / f"answered-{uuid.uuid4().hex}").write(b"")
        answer.remove()
    except OSError as error:
        return _versions(), str(error)
    return _versions(), ""


def _versions() -> dict[str, str]:
    return {
        "Python": ".".join(platform.python_version_tuple()[:2]),
        "scnet code": study_code(),
        "torch": metadata.version("torch").partition("+")[0],  # a head may have the CPU build
    }
