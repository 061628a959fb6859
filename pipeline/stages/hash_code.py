"""List the code that each stage runs, so that DVC reruns only the stages that an edit affects.

DVC runs this stage after any change to scnet's files. Every other stage depends on its own list.

It also runs first in a new clone or a temporary copy, which lacks its uncached output, and after
any change of settings. So `prepare_workspace` sees pulled outputs before DVC can delete them.
"""

from pipeline.dependencies import stage_dependencies
from pipeline.project.absent_sources import frozen_stages
from pipeline.project.folder import Project
from pipeline.stages import STAGES
from scnet.files import write_json


def run(project: Project) -> None:
    for stage in STAGES:
        write_json(project.code / f"{stage}.json", stage_dependencies(stage))
    # The file's hash differs after pulling from a clone that froze a stage, so DVC comes back here.
    write_json(project.workspace, {"frozen": sorted(frozen_stages(project))})
