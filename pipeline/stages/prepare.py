"""Check the detection data and pack it into shards."""

from pipeline.project.datasets import prepare_source, read_sources
from pipeline.project.folder import Project
from scnet.progress import say


def run(project: Project) -> None:
    source, data = read_sources(project)["data"], project.params.data
    prepare_source(project.root, source, project.dataset, "detection", data.layout, data.ray)
    say(f"Wrote the dataset to {project.dataset}")
