"""`scnet.audit`."""

import contextlib
import io
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from scnet.api.loading import Model, Source, load
from scnet.api.training import check_options, given_start, network_config
from scnet.auditing.folds import Entry, Fold, labelled_entries, make_folds
from scnet.auditing.judging import detect, write_training_set
from scnet.auditing.page import write_page
from scnet.auditing.suspects import Judged, Suspect, rank
from scnet.config.presets import dotted
from scnet.config.run_config import RunConfig
from scnet.config.start import pretrained_start, starting_from
from scnet.data.held_out import trained_on
from scnet.data.prepare import open_dataset, prepare
from scnet.data.shards import Dataset, is_prepared
from scnet.devices import Device, choose_device
from scnet.errors import UserError
from scnet.files import digest, staged_folder, write_json
from scnet.model.card import CARD
from scnet.outputs import claim_folder
from scnet.progress import say
from scnet.training.run import Run, train

SUSPECTS, PAGE = "suspects.json", "index.html"
_MINUTES = 5
_JUDGE_SHARE = 0.43  # of the minutes, for each of two. The rest is for reading and judging.


def audit(
    source: Source,
    out: Source,
    *,
    minutes: float | None = None,
    epochs: float | None = None,
    model: str | None = None,
    from_: Model | None = None,
    device: Device = None,
    overwrite: bool = False,
    settings: Mapping[str, Any] | None = None,
    **options: Any,
) -> list[Suspect]:
    """The labels of the dataset `source` that are most likely to be wrong, most suspect first.

    They are also written to the folder `out`, as JSON and as a page. Call it again to resume.

    Args:
        minutes: The length of the whole audit. The default is 5.
        epochs: In place of `minutes`, the length of each of the two judges' training.
        from_: The judges' starting model. The images that it trained on are not audited.
        overwrite: Replace the audit of another dataset in `out`.
        model, settings, **options: As for `train`.
    """
    check_options(options, audit)
    source, out, chosen = Path(source), Path(out), choose_device(device)
    if out.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{out} is inside the dataset {source}, which is never written to.")
    parent = given_start(from_)
    length = {"minutes": _MINUTES if minutes is None and epochs is None else minutes}
    config = network_config(model, parent).with_recipe("fast")
    config = config.then(options | length | {"epochs": epochs}, "")
    config = config.then(dotted(settings or {}), "--set").then({"validations": 1}, "")
    if config.recipe.minutes:
        config = config.then({"minutes": _JUDGE_SHARE * config.recipe.minutes}, "")
    if parent := pretrained_start(config) if from_ is None else parent:
        config = starting_from(config, parent)

    with claim_folder(out, SUSPECTS, source, overwrite=overwrite, replace_unknown=False):
        dataset = open_dataset(source)
        if dataset.kind != "detection":
            raise UserError(f"{source} is class folders, and an audit needs boxes.")
        entries = labelled_entries(dataset)
        halves = make_folds(entries, len(dataset.classes), trained_on(parent))
        if not (folds := [fold for fold in halves if len(fold.judged)]):
            raise UserError(f"{parent} has trained on all these images. Start from another model.")
        state = out.resolve().with_name(f".{out.resolve().name}.resume")
        own = state / Run(dataset.path, config.spec, config.recipe, parent).fingerprint
        judged: list[Judged] = []
        for number, fold in enumerate(folds, 1):
            say(f"Judge {number} of {len(folds)}, for {len(fold.judged):,} images.")
            folder = own / digest(fold.training.tobytes(), number)
            judge = _train_judge(folder, dataset, entries, fold, config, parent, chosen)
            unseen = [entries[index] for index in fold.judged]
            results = detect(load(judge, device=device), unseen, dataset.classes)
            judged += (Judged(e.name, e.objects(), f) for e, f in zip(unseen, results, strict=True))

        suspects, records = rank(judged, dataset.classes)
        summary = _summary(suspects, len(judged), len(entries))
        with staged_folder(out, SUSPECTS) as staging:
            write_json(staging / SUSPECTS, [suspect._asdict() for suspect in suspects])
            by_name = {entry.name: entry for entry in entries}
            write_page(staging / PAGE, source.resolve().name, summary, suspects, records, by_name)
        shutil.rmtree(own)
        with contextlib.suppress(OSError):  # it stays if it holds another unfinished audit
            state.rmdir()
    say(f"{summary}\nOpen {out / PAGE}")
    return suspects


def _train_judge(
    folder: Path, dataset: Dataset, entries: Sequence[Entry], fold: Fold, config: RunConfig,
    parent: Path | None, device: str,
) -> Path:  # fmt: skip
    """The judge's model folder. What an interrupted audit left in `folder` is used."""
    copies, data, judge = folder / "copies", folder / "data", folder / "judge"
    if not is_prepared(data):
        shutil.rmtree(copies, ignore_errors=True)
        write_training_set(copies, entries, fold, dataset.classes, config.recipe.minutes)
        with contextlib.redirect_stderr(io.StringIO()):  # its notes would be about our copies
            prepare(copies, data)
        shutil.rmtree(copies)
    if not (judge / CARD).exists():
        train(Run(data, config.spec, config.recipe, parent), judge, folder / "state", device=device)
    return judge


def _summary(suspects: Sequence[Suspect], judged: int, images: int) -> str:
    kinds = ", ".join(
        f"{n:,} {kind}" for kind, n in Counter(s.kind for s in suspects).most_common()
    )
    text = f"Found {len(suspects):,} suspects in {judged:,} images{kinds and ': '}{kinds}."
    if judged < images:
        text += (
            f" Another {images - judged:,} images were not audited, because the judges' starting "
            "model trained on them or on near copies."
        )
    return text
