"""List the code that each stage runs, so that DVC reruns only the stages that an edit affects.

DVC runs this stage after any change to scnet's files. Every other stage depends on its own list.
"""

from pipeline.dependencies import stage_dependencies
from pipeline.project.folder import Project
from pipeline.stages import STAGES
from scnet.files import write_json


def run(project: Project) -> None:
    for stage in STAGES:
        write_json(project.code / f"{stage}.json", stage_dependencies(stage))
