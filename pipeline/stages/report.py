"""Write the files that DVC plots, and one HTML page."""

import numpy as np

from pipeline.project.folder import Project
from pipeline.release.record import DETECTIONS, read_record
from pipeline.report import dvc_files
from pipeline.report.analysis import analyse
from pipeline.report.page import render
from scnet.data.held_out import held_out
from scnet.data.shards import Dataset
from scnet.files import read_json, staged_file, write_json
from scnet.model.card import read_card
from scnet.progress import say


def run(project: Project) -> None:
    record, dataset, out = read_record(project.released), Dataset(project.dataset), project.reports
    trials = read_json(project.search / "trials.json")
    cards = {p["name"]: read_card(project.released / p["name"]) for p in record["frontier"]}
    detections = np.load(project.released / DETECTIONS)
    scored = held_out(dataset, "val", project.released / record["featured"])
    analysis = analyse(scored, detections, cards[record["featured"]].threshold)
    page = render(record, cards, trials, dataset, analysis)

    for name, rows in dvc_files.plots(record, trials, analysis, dataset.classes).items():
        write_json(out / "plots" / f"{name}.json", rows)
    write_json(out / "metrics.json", dvc_files.metrics(record))
    with staged_file(out / "index.html") as staging:
        staging.write_text(page, "utf-8", errors="replace")  # a file name need not be UTF-8
    say(f"Wrote the report to {out / 'index.html'}")
    if "verdict" in record:  # again, so that it is the last thing that a run says
        say(record["verdict"])
