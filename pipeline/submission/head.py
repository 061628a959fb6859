"""The job's own program, on the cluster's head: `python -m pipeline.submission.head`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from pipeline.installed import PACKAGES, link_code, use_own_commands
from pipeline.presets import read_yaml
from pipeline.project import Project
from pipeline.remote import link_remote
from pipeline.submission.order import ORDER, PROJECT, RESULTS, Order, copy_files, dvc
from scnet.errors import UserError
from scnet.files import digest, user_cache

BUNDLE = PACKAGES["pipeline"].parent


def carry_out(order: Order) -> int:
    use_own_commands()
    if order.tracking:  # the cluster may know the server by another name
        os.environ.setdefault("MLFLOW_TRACKING_URI", order.tracking)
    if order.commit:
        os.environ["SCNET_GIT_COMMIT"] = order.commit
    if order.storage:
        return _on_a_copy(order)
    home = Project(Path(order.home))
    if not home.order.is_file() or Order.read(home.order) != order:
        raise UserError(
            f"The cluster's head does not share the folder {order.home}. Set cluster.storage in "
            "params.yaml to an s3:// address, or to a path that both mount."
        )
    return dvc(home.root, "repro")


def _on_a_copy(order: Order) -> int:
    """Each stage is pushed as it ends, so a later job starts from there, on any head."""
    root = user_cache() / "jobs" / digest(order.machine, order.home)  # kept, with its downloads
    (root / "dvc.lock").unlink(missing_ok=True)
    shutil.rmtree(root / "conf", ignore_errors=True)
    copy_files(BUNDLE / PROJECT, root, [path.name for path in (BUNDLE / PROJECT).glob("[!.]*")])
    copy_files(BUNDLE / PROJECT, root, [".dvcignore", ".dvc/config"])
    pipeline = read_yaml(root / "dvc.yaml")
    link_code(root, pipeline["vars"][0]["code"])
    link_remote(Project(root))
    if order.done and (status := dvc(root, "pull", "--quiet", "--force", *order.done)):
        return status
    for stage in (name for name in _in_order(root) if name not in order.done):
        status = dvc(root, "repro", "--single-item", "--pull", stage)
        if status := status or dvc(root, "push", "--quiet", "--run-cache", stage):
            return status
        with tempfile.TemporaryDirectory() as scratch:  # now, since a job is stopped without notice
            assert order.results
            copy_files(root, Path(scratch), RESULTS)
            order.results.send(Path(scratch))
    return 0


def _in_order(root: Path) -> list[str]:
    from dvc.repo import Repo
    from networkx import dfs_postorder_nodes

    with Repo(str(root)) as repo:
        return [stage.name for stage in dfs_postorder_nodes(repo.index.graph)]


if __name__ == "__main__":
    try:
        sys.exit(carry_out(Order.read(BUNDLE / ORDER)))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
