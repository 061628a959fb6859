"""Check the detection data and pack it into shards."""

from pipeline.project.data_history import earlier_sides
from pipeline.project.datasets import prepare_source, read_sources
from pipeline.project.folder import Project
from scnet.progress import say


def run(project: Project) -> None:
    source, data = read_sources(project)["data"], project.params.data
    out, sides = project.dataset, earlier_sides(project)
    prepare_source(project.root, source, out, "detection", data.layout, data.ray, sides)
    say(f"Wrote the dataset to {project.dataset}")
