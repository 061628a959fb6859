"""Check the classification data and pack it into shards."""

from pipeline.project.datasets import prepare_source, read_sources
from pipeline.project.folder import Project
from scnet.files import write_json
from scnet.progress import say


def run(project: Project) -> None:
    source = read_sources(project)["pretrain"]
    if source.is_none:
        write_json(project.pretrain_dataset / "off.json", {"pretraining": False})
        say("There is no pretraining data.")
        return
    prepare_source(project.root, source, project.pretrain_dataset, "classification")
    say(f"Wrote the pretraining dataset to {project.pretrain_dataset}")
