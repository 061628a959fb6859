"""`scnet.label`."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal

from scnet.api.loading import Model, Source, load
from scnet.devices import Device, choose_device
from scnet.errors import UserError, refuse_unknown, suggest
from scnet.files import staged_folder
from scnet.inference.detections import check_threshold
from scnet.inference.detector import Detector
from scnet.inference.pictures import as_array
from scnet.inference.predict import overlapped
from scnet.inference.sources import describe_passed_over, find_files
from scnet.inference.streams import stream_among
from scnet.labelling.formats import LAYOUTS
from scnet.labelling.labeller import Finder, Labeller, choose_classes
from scnet.labelling.shots import file_shots, stream_shots
from scnet.outputs import claim_new_folder
from scnet.progress import progress, say

_HUB = "hf:"
_THREADS = 3  # reading and writing overlap with the network


def label(
    model: Model,
    inputs: Source | int | Iterable[Source],
    out: Source,
    *,
    format: Literal["yolo", "coco"] = "yolo",
    classes: str | Sequence[str] | None = None,
    threshold: float | None = None,
    every: float = 1.0,
    seconds: float | None = None,
    device: Device = None,
    **unknown: None,
) -> Path:
    """Write a model-labelled dataset to the new folder `out`, and return `out`.

    After a KeyboardInterrupt, `out` holds the images labelled so far.

    Args:
        model: Any model or detector, or "hf:NAME" for a detector of the Hugging Face hub.
        inputs: Images, videos, folders or globs. Or one camera's index, or one stream's address.
        classes: The names of the classes to keep. The default is all.
        every: The seconds between the frames that are taken from a video or a stream. 0 takes all.
        seconds: Stop a camera or a stream after this long.
    """
    refuse_unknown(unknown, label)
    if format not in LAYOUTS:
        raise UserError(f"There is no format {format!r}. {suggest(format, LAYOUTS)}")
    if not 0 <= every < float("inf"):
        raise UserError(f"every must be 0 or more seconds, not {every}.")
    if threshold is not None:
        check_threshold(threshold)
    texts = [str(inputs)] if isinstance(inputs, str | int | os.PathLike) else [*map(str, inputs)]
    out, passed_over, interrupted = Path(out), Counter[str](), False
    if stream := stream_among(texts, seconds):
        shots = stream_shots(stream, seconds, every)
    else:
        shots = file_shots(find_files(texts, passed_over), every)

    with claim_new_folder(out), staged_folder(out, marker=None) as folder:
        finder = _finder(model, threshold, device)
        names = choose_classes(finder.classes, [classes] if isinstance(classes, str) else classes)
        labeller = Labeller(finder, names, LAYOUTS[format], folder)
        work = overlapped(labeller.add, shots, _THREADS)
        try:
            with closing(shots), closing(work), progress("Images", None) as bar:
                for _ in work:
                    bar.advance()
        except KeyboardInterrupt:
            if not labeller.images:
                raise
            interrupted = not stream  # that is how a stream ends
        labeller.finish(_name_of(model))
    if passed_over:
        say(describe_passed_over(passed_over))
    say(labeller.describe())
    say(f"Wrote the {format} dataset to {out}")
    if interrupted:
        say("It was interrupted, so it lacks the rest of the inputs.")
        raise KeyboardInterrupt
    return out


def _finder(model: Model, threshold: float | None, device: Device) -> Finder:
    if isinstance(model, str) and model.startswith(_HUB):
        from scnet.labelling.hub import HubDetector

        hub = HubDetector(model.removeprefix(_HUB), choose_device(device))
        least = hub.threshold if threshold is None else threshold
        return Finder(lambda image: hub(as_array(image), least), hub.classes, least)
    if isinstance(model, Detector) and device is not None:
        raise UserError("A detector has its device already. Choose it in scnet.load.")
    detector = model if isinstance(model, Detector) else load(model, device=device)
    least = detector.card.threshold if threshold is None else threshold
    return Finder(detector.using(threshold), detector.classes, least, detector.card.pixel_range)


def _name_of(model: Model) -> str:
    """A dataset is often shared, so it does not say where a model's folder lies."""
    text = str(model.folder or "in memory") if isinstance(model, Detector) else os.fspath(model)
    return Path(text).resolve().name if Path(text.removeprefix(_HUB)).exists() else text
