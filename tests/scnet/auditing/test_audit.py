"""The audit: its ranking with a judge that knows the truth, its halves, and one real run."""

import json
import shutil
from html import escape

import numpy as np
import pytest
from typer.testing import CliRunner

import scnet
from benchmarks.spoiling import KINDS, hits, spoil
from pipeline.cli import app
from scnet.api import auditing
from scnet.auditing.folds import labelled_entries, make_folds
from scnet.auditing.page import write_page
from scnet.auditing.suspects import Judged, rank
from scnet.data.demo import write_demo
from scnet.data.held_out import trained_on
from scnet.data.prepare import open_dataset
from scnet.data.shards import ImageLabels
from scnet.errors import UserError
from scnet.inference.detections import Detections

NOTHING = Detections(np.zeros((0, 4), np.float32), np.zeros(0, np.float32), np.zeros(0, np.int64))


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit") / "source"
    write_demo(folder, kind="detection", train=72, val=8, size=96)
    return folder


def knowing(entry):
    boxes, labels, _ = entry.objects()
    return Detections(boxes, np.full(len(boxes), 0.9, np.float32), labels)


def as_judged(dataset, truth):
    found = {entry.identity: knowing(entry) for entry in labelled_entries(truth)}
    return [Judged(e.name, e.objects(), found[e.identity]) for e in labelled_entries(dataset)]


@pytest.mark.parametrize("seed", range(3))
def test_a_perfect_judge_names_each_mistake_and_its_kind(source, tmp_path, seed):
    truth = open_dataset(source)
    assert rank(as_judged(truth, truth), truth.classes)[0] == []
    spoilt = spoil(truth, tmp_path, 0.04, seed)
    suspects, _ = rank(as_judged(open_dataset(tmp_path), truth), truth.classes)
    found = hits([suspect._asdict() for suspect in suspects], spoilt)
    assert all(found) and len(found) >= 0.8 * len(spoilt)
    assert [suspect.kind for suspect in suspects] == [mistake.kind for mistake in found]
    assert {suspect.kind for suspect in suspects} == set(KINDS)
    assert [s.score for s in suspects] == sorted((s.score for s in suspects), reverse=True)


def test_a_judge_that_finds_nothing_accuses_nobody(source):
    dataset = open_dataset(source)
    judged = [image._replace(found=NOTHING) for image in as_judged(dataset, dataset)]
    suspects, records = rank(judged, dataset.classes)
    assert suspects == [] and {record.found for record in records} == {0}


@pytest.mark.parametrize("crowd", [False, True])
def test_nothing_is_missing_inside_a_crowd(source, crowd):
    dataset = open_dataset(source)
    first, *rest = as_judged(dataset, dataset)
    region = ImageLabels(np.float32([[0, 0, 96, 96]]), np.array([0]), np.array([True]))
    objects = ImageLabels(*(column[: int(crowd)] for column in region))
    suspects, _ = rank([first._replace(objects=objects), *rest], dataset.classes)
    assert {suspect.kind for suspect in suspects} == (set() if crowd else {"missing"})


def test_no_image_is_judged_by_a_model_that_trained_on_it_or_a_copy(source):
    entries = labelled_entries(open_dataset(source))
    entries += entries[:10]
    identities = np.array([entry.identity for entry in entries], np.uint64)
    folds = make_folds(entries, 6, known=identities[9:11])
    for fold in folds:
        assert len(fold.training) >= 40
        assert not np.isin(identities[fold.judged], identities[fold.training]).any()
    judged = sorted(np.concatenate([fold.judged for fold in folds]))
    assert judged == [index for index in range(90) if index not in (9, 10, 89)]


def test_the_page_shows_names_as_text_and_loads_nothing(source, tmp_path):
    truth = open_dataset(source)
    spoil(truth, tmp_path / "data", 0.04, 0)
    dataset, name = open_dataset(tmp_path / "data"), '<b>"a" & b</b>'
    suspects, records = rank(as_judged(dataset, truth), [f"{name}{n}" for n in range(6)])
    entries = {entry.name: entry for entry in labelled_entries(dataset)}
    write_page(tmp_path / "index.html", name, "", suspects, records, entries)
    page = (tmp_path / "index.html").read_text()
    assert name not in page and escape("<b>") in page and "<script" not in page
    assert page.count("href=") == page.count('href="data:image/jpeg') == len(suspects)


def test_an_audit_resumes_and_judges_only_unseen_images(source, tmp_path, monkeypatch):
    calls, out = [], tmp_path / "audit"

    def detect(judge, entries, classes, real=auditing.detect):
        assert not np.isin([entry.identity for entry in entries], trained_on(judge.folder)).any()
        calls.append(((judge.folder / "model.json").stat().st_mtime_ns, len(entries)))
        if len(calls) == 1:
            raise KeyboardInterrupt
        return real(judge, entries, classes)

    monkeypatch.setattr(auditing, "detect", detect)
    monkeypatch.setattr(auditing, "load", lambda judge, device: scnet.load(judge, exact=True))
    with pytest.raises(KeyboardInterrupt):
        scnet.audit(source, out, epochs=1, size=64)
    assert not out.exists()
    arguments = ["audit", str(source), "--out", str(out), "--epochs", "1", "--set", "size=64"]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.exception
    assert calls[0] == calls[1] and calls[1][1] + calls[2][1] == 80
    suspects = json.loads((out / "suspects.json").read_text())
    assert f"Found {len(suspects)} suspects in 80 images" in (out / "index.html").read_text()
    assert list(tmp_path.iterdir()) == [out]

    with pytest.raises(UserError, match="--overwrite"):
        scnet.audit(shutil.copytree(source, tmp_path / "other"), out)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1, "epochs": 1}, "not both"),
        ({"minutes": -1}, "minutes"),
        ({"imgsz": 64}, "size"),
        ({"out": "source/audit"}, "never written to"),
    ],
)
def test_a_mistake_is_refused_before_any_work(source, options, message):
    out = source.parent / options.pop("out", "audit")
    with pytest.raises(UserError, match=message):
        scnet.audit(source, out, **options)
    assert not out.exists()
