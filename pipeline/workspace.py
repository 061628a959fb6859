"""Gets a project's folder ready for a stage, be it a clone, a copy or a DVC experiment's."""

from contextlib import AbstractContextManager, nullcontext

from pipeline.experiments import link_from_home
from pipeline.project.absent_sources import absent_sources, check_frozen, locate, named_sources
from pipeline.project.data_history import remember_dataset
from pipeline.project.dvc_yaml import freeze_stages
from pipeline.project.folder import Project
from pipeline.project.plan import Plan
from pipeline.project.shared_state import restore_state
from pipeline.release.sharing import restore_versions
from pipeline.tracking.local_store import DATABASE, local_database, relocate
from scnet.files import digest
from scnet.progress import say


def prepare_workspace(project: Project, stage: str) -> None:
    if project.home != project.root:
        _link_sources(project)
        _create_store(project)
    check_frozen(project, stage)
    remember_dataset(project)
    restore_state(project)
    restore_versions(project)


def renew(project: Project) -> None:
    """Fit what a project has stored to this machine, after a move, a clone or an upgrade."""
    freeze_stages(project, absent := absent_sources(project))
    for stage, path in absent.items():
        say(f"{path} is not on this machine, so {stage} is frozen and keeps its prepared data.")
    relocate(project.root / DATABASE)
    restore_versions(project)


def exclusive(project: Project, plan: Plan, stage: str) -> AbstractContextManager[None]:
    """Experiments that run side by side take turns where they may share a job or an alias."""
    if stage in ("pretrain", "train"):
        return project.lock(stage, digest(getattr(plan, stage).values()))
    return project.lock(stage) if stage in ("search", "finalists", "release") else nullcontext()


def _link_sources(project: Project) -> None:
    for named in named_sources(project).values():
        if path := (source := locate(project.root, named)).path:
            if source.download:  # so that it is fetched once, and kept
                (project.home / path).mkdir(parents=True, exist_ok=True)
            link_from_home(project.root, path)


def _create_store(project: Project) -> None:
    """Two experiments must not create MLflow's tables at once."""
    with project.lock("registry"):
        if (database := local_database(project.root)) and not database.exists():
            from pipeline.tracking.tracker import Tracker  # takes seconds to import

            _ = Tracker(project.root, project.params.name, "").experiment_id
