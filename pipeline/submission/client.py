"""Submits a project as a Ray job, follows its log, and fetches its results."""

import os
import platform
import re
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from pipeline.cluster.ray_internals import job_client
from pipeline.project.checks import check_storage, check_tracking
from pipeline.project.datasets import read_sources
from pipeline.project.dvc_cli import REMOTE, dvc, link_remote
from pipeline.project.folder import Project
from pipeline.project.installed import use_own_commands
from pipeline.project.plan import make_plan
from pipeline.retry import retry
from pipeline.submission.spec import RESULTS, JobSpec, copy_files, write_bundle
from pipeline.tracking.addresses import tracking_server
from pipeline.tracking.tracker import git_commit
from scnet.errors import UserError
from scnet.progress import say

T = TypeVar("T")

_PREPARING = ("watch", "prepare", "prepare_pretrain")
_TIMEOUTS = 10, 120  # seconds to connect, and to answer
_RECONNECT_SECONDS = 60
_RAY_LINE = re.compile(r"^(\d{4}-\S+ \S+\s+INFO job_manager|Running entrypoint for job).*\n", re.M)


class Submission:
    """`spec` describes the submitted job. It is None before that, and once the results are in."""

    def __init__(self, project: Project, address: str) -> None:
        self.project, self.address = project, address.rstrip("/")
        self.client = _connect(self.address)
        self.spec = JobSpec.read(project.job_spec) if project.job_spec.exists() else None
        if self.spec and self.spec.address != self.address and not self.details():
            raise UserError(
                f"This project's job {self.spec.job} is at {self.spec.address}. Use that "
                f"address, or if that cluster is gone, delete {project.job_spec}."
            )
        use_own_commands()

    def start(self) -> str:
        project = self.project
        make_plan(project)
        paths = [source.path for source in read_sources(project).values() if source.path]
        on_a_copy = project.shared is not None
        if on_a_copy and not tracking_server():
            raise UserError(
                "With cluster.storage the job runs on a copy of the project, so its runs and "
                "models need a server. Set MLFLOW_TRACKING_URI to the address of `mlflow server`."
            )
        check_tracking(project)
        check_storage(project)
        done: tuple[str, ...] = ()
        if on_a_copy and paths and all((project.root / path).exists() for path in paths):
            done = self._prepare_here()
        name = f"{project.params.name}-{uuid.uuid4().hex[:8]}"
        spec = JobSpec(
            name, self.address, platform.node(), str(project.root), project.params.cluster.storage,
            done, tracking_server(), git_commit(project.root),
        )  # fmt: skip
        with tempfile.TemporaryDirectory() as bundle:
            modules = write_bundle(Path(bundle), spec)
            spec.write(project.job_spec)
            try:
                self.client.submit_job(
                    entrypoint="python -P -u -m pipeline.submission.head",
                    submission_id=name,
                    runtime_env={"py_modules": modules},
                )
            except RuntimeError as error:
                project.job_spec.unlink()
                raise UserError(f"The cluster refuses the job: {error}") from None
        self.spec = spec
        return name

    def _prepare_here(self) -> tuple[str, ...]:
        """Prepare the datasets on this machine, and push the shards for the cluster to pull."""
        root = self.project.root
        stages = tuple(s for s in _PREPARING if s in self.project.stages)
        link_remote(self.project)
        if dvc(root, "repro", *stages) or dvc(root, "push", "--remote", REMOTE, *stages):
            raise UserError("Preparing the data failed, so nothing was submitted.")
        return stages

    def details(self) -> JobDetails | None:
        """None if the cluster does not know the job, as after its head was replaced."""
        return self._ask(self.client.get_job_info)

    def _ask(self, request: Callable[[str], T]) -> T | None:
        """Make a request about the job, with retries. None if the cluster does not know the job."""
        assert self.spec
        job = self.spec.job
        try:
            return retry(lambda: request(job), _is_outage, _RECONNECT_SECONDS, self.address)
        except (OSError, RuntimeError) as error:
            if not _is_outage(error):
                return None
        raise UserError(f"Lost the cluster. {job} may still run: submit again to come back to it.")

    def follow(self) -> int:
        """Print the job's log until it ends, and return its exit status."""
        assert self.spec
        shown = 0
        while details := self.details():
            log = self._ask(self.client.get_job_logs) or ""
            sys.stdout.write(_RAY_LINE.sub("", log[shown:]))
            sys.stdout.flush()
            shown = max(shown, len(log))
            if details.status.is_terminal():
                if details.status.name == "SUCCEEDED":
                    return 0
                if (details.driver_exit_code or 0) <= 0:  # its log does not say why
                    say(f"{self.spec.job}: {(details.message or details.status).splitlines()[0]}")
                return max(details.driver_exit_code or 0, 1)
            time.sleep(2)
        say(f"The cluster no longer knows {self.spec.job}.")
        return 1

    def stop(self) -> None:
        self._ask(self.client.stop_job)
        while (details := self.details()) and not details.status.is_terminal():
            time.sleep(1)

    def collect(self) -> None:
        """Fetch the outputs of the stages that the job finished."""
        assert self.spec
        project, results = self.project, self.spec.results
        if results and results.is_whole():
            if project.params.cluster.storage != self.spec.storage:
                raise UserError(f"Set cluster.storage back to {self.spec.storage} for the results.")
            link_remote(project)
            with tempfile.TemporaryDirectory() as scratch:
                results.fetch(Path(scratch))
                copy_files(Path(scratch), project.root, RESULTS)
            if dvc(project.root, "pull", "--remote", REMOTE, "--allow-missing", *project.stages):
                raise UserError(
                    "Cannot pull the job's outputs. Move any files of your own out of outputs/, "
                    "check the storage, and run this again."
                )
            dvc(project.root, "repro", "--quiet", "hash_code")  # the job hashed its copy of scnet
            results.remove()
        project.job_spec.unlink()
        self.spec = None


def _connect(address: str) -> JobSubmissionClient:
    if not re.fullmatch(r"https?://[^@?#]+", address):
        raise UserError("--address is that of Ray's dashboard, such as http://head:8265.")
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray would prefer them to `address`
        os.environ.pop(name, None)
    try:
        return job_client(address, _TIMEOUTS)
    except AuthenticationError:
        raise UserError(
            f"{address} wants its token. Copy the head's ~/.ray/auth_token to this machine, or "
            "set RAY_AUTH_TOKEN."
        ) from None
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"There is no Ray dashboard at {address}: {error}") from None


def _is_outage(error: Exception) -> bool:
    return isinstance(error, OSError | RuntimeError) and "status code 404" not in str(error)
