"""A project's job, from the machine that submits it."""

import os
import re
import socket
import sys
import tempfile
import time
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar
from urllib.parse import urlsplit

from ray.exceptions import AuthenticationError
from ray.job_submission import JobDetails, JobSubmissionClient

from pipeline.addresses import tracking_server
from pipeline.checks import check_storage, check_tracking
from pipeline.installed import use_own_commands
from pipeline.plan import make_plan
from pipeline.presets import read_yaml
from pipeline.project import Project
from pipeline.remote import REMOTE, link_remote
from pipeline.submission.order import RESULTS, Order, copy_files, dvc, write_bundle
from pipeline.tracking import git_commit
from scnet.errors import UserError
from scnet.progress import say

T = TypeVar("T")

_PREPARING = ("watch", "prepare", "prepare_pretrain")
_CONNECT_SECONDS = 10
_RECONNECTS = 30  # two seconds apart
_RAY_LINE = re.compile(r"^(\d{4}-\S+ \S+\s+INFO job_manager|Running entrypoint for job).*\n", re.M)


class Submission:
    """`order` is the job that was submitted, until its results are home."""

    def __init__(self, project: Project, address: str) -> None:
        self.project, self.client = project, _connect(address)
        self.order = Order.read(project.order) if project.order.exists() else None
        use_own_commands()

    def start(self) -> str:
        project, plan = self.project, make_plan(self.project)
        travels = project.shared is not None
        if travels and not tracking_server():
            raise UserError(
                "With cluster.storage the job runs on a copy of the project, so its runs and "
                "models need a server. Set MLFLOW_TRACKING_URI to the address of `mlflow server`."
            )
        check_tracking(project)
        check_storage(project)
        done: tuple[str, ...] = ()
        paths = [source.path for source in (plan.data, plan.pretrain_data) if source.path]
        if travels and paths and all((project.root / path).exists() for path in paths):
            done = self._prepare_here()
        name = f"{project.params.name}-{uuid.uuid4().hex[:8]}"
        commit = git_commit(project.root)
        order = Order(name, str(project.root), travels, done, tracking_server(), commit)
        with tempfile.TemporaryDirectory() as bundle:
            modules = write_bundle(Path(bundle), order)
            order.write(project.order)
            try:
                self.client.submit_job(
                    entrypoint="python -P -u -m pipeline.submission.head",
                    submission_id=name,
                    runtime_env={"py_modules": modules},
                )
            except RuntimeError as error:
                project.order.unlink()
                raise UserError(f"The cluster refuses the job: {error}") from None
        self.order = order
        return name

    def _prepare_here(self) -> tuple[str, ...]:
        """Sources that lie on this machine travel as shards."""
        root = self.project.root
        stages = tuple(s for s in _PREPARING if s in read_yaml(root / "dvc.yaml")["stages"])
        link_remote(self.project)
        if dvc(root, "repro", *stages) or dvc(root, "push", "--remote", REMOTE, *stages):
            raise UserError("Preparing the data failed, so nothing was submitted.")
        return stages

    def details(self) -> JobDetails | None:
        """None if the cluster does not know the job, as after its head was replaced."""
        assert self.order
        try:
            return _patiently(self.client.get_job_info, self.order.job)
        except RuntimeError as error:
            if "404" not in str(error):
                raise UserError(f"Cannot ask for {self.order.job}: {error}") from None
            return None

    def follow(self) -> int:
        """Print the job's log until it ends, and return its exit status."""
        assert self.order
        shown = 0
        while details := self.details():
            log = _patiently(self.client.get_job_logs, self.order.job)
            sys.stdout.write(_RAY_LINE.sub("", log[shown:]))
            sys.stdout.flush()
            shown = max(shown, len(log))
            if details.status.is_terminal():
                if details.status.name == "SUCCEEDED":
                    return 0
                if (details.driver_exit_code or 0) <= 0:  # its log does not say why
                    say(f"{self.order.job}: {(details.message or details.status).splitlines()[0]}")
                return max(details.driver_exit_code or 0, 1)
            time.sleep(2)
        say(f"The cluster no longer knows {self.order.job}.")
        return 1

    def stop(self) -> None:
        assert self.order
        if self.details():
            self.client.stop_job(self.order.job)
        while (details := self.details()) and not details.status.is_terminal():
            time.sleep(1)

    def collect(self) -> None:
        """Bring home what the ended job finished."""
        assert self.order
        project = self.project
        results = project.shared / "jobs" / self.order.job if project.shared else None
        if self.order.travels and results and results.is_whole():
            link_remote(project)
            with tempfile.TemporaryDirectory() as scratch:
                results.fetch(Path(scratch))
                copy_files(Path(scratch), project.root, RESULTS)
            if dvc(project.root, "pull", "--remote", REMOTE, "--allow-missing"):
                raise UserError("Cannot pull the job's outputs. Run this again to try again.")
            results.remove()
        project.order.unlink()
        self.order = None


def _connect(address: str) -> JobSubmissionClient:
    url = urlsplit(address)
    if url.scheme not in ("http", "https") or not url.hostname or url.username:
        raise UserError("--address is that of Ray's dashboard, such as http://head:8265.")
    for name in ("RAY_ADDRESS", "RAY_API_SERVER_ADDRESS"):  # Ray would prefer them to `address`
        os.environ.pop(name, None)
    try:  # Ray's own requests have no time limit
        port = url.port or (443 if url.scheme == "https" else 80)
        socket.create_connection((url.hostname, port), _CONNECT_SECONDS).close()
        return JobSubmissionClient(address)
    except AuthenticationError:
        raise UserError(
            f"{address} wants its token. Copy the head's ~/.ray/auth_token to this machine, or "
            "set RAY_AUTH_TOKEN."
        ) from None
    except (OSError, ValueError, RuntimeError) as error:
        raise UserError(f"There is no Ray dashboard at {address}: {error}") from None


def _patiently(ask: Callable[[str], T], job: str) -> T:
    for _ in range(_RECONNECTS):
        try:
            return ask(job)
        except OSError:
            time.sleep(2)
    raise UserError(f"Lost the cluster. {job} may still run: submit again to come back to it.")
