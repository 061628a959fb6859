"""Check the detection data and pack it into shards."""

from pipeline.plan import read_sources
from pipeline.project import Project
from pipeline.sources import prepare_source
from scnet.progress import say


def run(project: Project) -> None:
    source, data = read_sources(project)["data"], project.params.data
    prepare_source(project.root, source, project.dataset, "detection", data.layout, data.ray)
    say(f"Wrote the dataset to {project.dataset}")
