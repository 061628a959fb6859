"""A submitted job's entry point, on the cluster's head: `python -m pipeline.submission.head`."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

from pipeline.dependencies import PACKAGES
from pipeline.project.dvc_cli import dvc, link_remote, stages_in_order
from pipeline.project.folder import Project
from pipeline.project.installed import link_code, use_own_commands
from pipeline.submission.spec import PROJECT, RESULTS, SPEC, JobSpec, copy_files
from scnet.config.presets import read_yaml
from scnet.errors import UserError
from scnet.files import digest, user_cache

BUNDLE = PACKAGES["pipeline"].parent


def run_pipeline(spec: JobSpec) -> int:
    use_own_commands()
    if spec.tracking:  # the cluster may know the server by another name
        os.environ.setdefault("MLFLOW_TRACKING_URI", spec.tracking)
    if spec.commit:
        os.environ["SCNET_GIT_COMMIT"] = spec.commit
    if spec.storage:
        return _on_a_copy(spec)
    home = Project(Path(spec.home))
    if not home.job_spec.is_file() or JobSpec.read(home.job_spec) != spec:
        raise UserError(
            f"The cluster's head does not share the folder {spec.home}. Set cluster.storage in "
            "params.yaml to an s3:// address, or to a path that both mount."
        )
    return dvc(home.root, "repro")


def _on_a_copy(spec: JobSpec) -> int:
    """Run a copy of the project. Each stage is pushed as it ends, so any head can resume it."""
    root = user_cache() / "jobs" / digest(spec.machine, spec.home)  # kept for its downloads
    (root / "dvc.lock").unlink(missing_ok=True)
    shutil.rmtree(root / "conf", ignore_errors=True)
    copy_files(BUNDLE / PROJECT, root, [path.name for path in (BUNDLE / PROJECT).glob("[!.]*")])
    copy_files(BUNDLE / PROJECT, root, [".dvcignore", ".dvc/config"])
    pipeline = read_yaml(root / "dvc.yaml")
    link_code(root, pipeline["vars"][0]["code"])
    link_remote(Project(root))
    if spec.done and (status := dvc(root, "pull", "--quiet", "--force", *spec.done)):
        return status
    for stage in (name for name in stages_in_order(root) if name not in spec.done):
        status = dvc(root, "repro", "--single-item", "--pull", stage)
        if status := status or dvc(root, "push", "--quiet", "--run-cache", stage):
            return status
        with (
            tempfile.TemporaryDirectory() as scratch
        ):  # after each stage, as a stop comes unannounced
            assert spec.results
            copy_files(root, Path(scratch), RESULTS)
            spec.results.send(Path(scratch))
    return 0


if __name__ == "__main__":
    try:
        sys.exit(run_pipeline(JobSpec.read(BUNDLE / SPEC)))
    except (UserError, OSError) as error:
        sys.exit(f"Error: {error}")
