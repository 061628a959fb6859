"""`scnet submit`"""

from typing import Annotated

from typer import Exit, Option

from scnet.errors import UserError
from scnet.progress import say


def submit(
    address: Annotated[str, Option(help="The address of the cluster's Ray dashboard.")],
    detach: Annotated[
        bool, Option("--detach", help="Return once the job has been submitted.")
    ] = False,
    stop: Annotated[bool, Option("--stop", help="Stop this project's job.")] = False,
) -> None:
    """Run this project's pipeline as a Ray job, and bring its results home.

    While the project has a job, the same command comes back to it.

    Example: scnet submit --address http://head:8265
    """
    from pipeline import logs
    from pipeline.project.folder import Project

    project = Project()
    _ = project.params  # there must be a project here
    logs.log_to(project.log)

    from pipeline.submission.client import Submission

    logs.divert()
    job = Submission(project, address)
    if stop:
        if not job.spec:
            raise UserError("This project has no job to stop.")
        job.stop()
        job.collect()
        say("Stopped the job. Submit again to go on from its checkpoints.")
        return
    if job.spec and not job.details():
        say(f"The cluster does not know {job.spec.job}, so a new job goes on from its work.")
        job.collect()
    say(f"Coming back to {job.spec.job}" if job.spec else f"Submitted {job.start()}")
    later = "The job goes on. Come back with the same command, or end it with --stop."
    if detach:
        say(later)
        return
    try:
        status = job.follow()
    except KeyboardInterrupt:
        say(later)
        raise
    job.collect()
    if status:
        say("The job did not finish. Submit again to go on from its checkpoints.")
        raise Exit(status)
    say(f"The results are home. The report is {project.reports / 'index.html'}")
