"""Fingerprint the datasets that are too large for DVC to hash, so that it still sees an edit.

Only a project with such a dataset has this stage. It runs every time, and reads no file's content.
"""

from pipeline.project.datasets import check_present, folder_of, read_sources
from pipeline.project.folder import Project
from scnet.data.prepare import source_fingerprint
from scnet.files import write_json


def run(project: Project) -> None:
    sources = read_sources(project)
    for name, source in sources.items():  # before a long download
        check_present(project.root, source, f"{name}.source")
    for name, source in sources.items():
        found = source_fingerprint(folder_of(project.root, source)) if source.path else None
        write_json(project.watched / f"{name}.json", {"fingerprint": found})
