"""`scnet predict`."""

from __future__ import annotations

import signal
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from pipeline.cli.options import Classes, Device, Size, class_names
from scnet.errors import UserError
from scnet.outputs import FileKind, claim_file
from scnet.progress import progress, say
from scnet.text import printable

if TYPE_CHECKING:
    from scnet.inference.predict import Prediction
    from scnet.model.card import ModelCard


def predict(
    model: Annotated[str, typer.Argument(help="A model folder, or models:/NAME@ALIAS.")],
    inputs: Annotated[
        list[str],
        typer.Argument(
            help="Images, videos, folders or globs. Or one camera's index, or one stream's address."
        ),
    ],
    json: Annotated[Path | None, typer.Option(help="Write a COCO results file.")] = None,
    draw: Annotated[Path | None, typer.Option(help="Write drawings to this folder.")] = None,
    threshold: Annotated[
        float | None, typer.Option(help="Keep scores above this. Default: the model's own.")
    ] = None,
    classes: Classes = None,
    size: Size = None,
    iou: Annotated[float | None, typer.Option(help="The IoU of NMS. Default: the model's.")] = None,
    device: Device = None,
    ids: Annotated[
        Path | None, typer.Option(help="Make --json ready for scoring against this COCO file.")
    ] = None,
    seconds: Annotated[
        float | None, typer.Option(help="Stop a camera or a stream after this long.")
    ] = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Run on the CPU in float32, not in bf16 or fp16.")
    ] = False,
    cluster: Annotated[
        bool, typer.Option("--cluster", help="Distribute the files with Ray Data.")
    ] = False,
) -> None:
    """Find objects in images, videos, cameras and streams.

    Example: scnet predict model/ photos/ --json found.json --draw drawn/
    """
    from scnet.api.loading import folder_of, load
    from scnet.inference.detections import check_threshold
    from scnet.inference.drawings import Drawings
    from scnet.inference.predict import Predictor, Skipped
    from scnet.inference.results import ImageIds, results_file
    from scnet.inference.sources import describe_passed_over, find_files
    from scnet.inference.streams import StreamReader, stream_among
    from scnet.model.card import read_card

    if (stream := stream_among(inputs, seconds)) and cluster:
        raise UserError("A camera or a stream must be the only input, without --cluster.")
    if cluster and device is not None:
        raise UserError("--cluster uses the GPUs of all nodes, so it takes no --device.")
    options: dict[str, Any] = {"classes": class_names(classes), "size": size, "iou": iou}
    paths = [] if stream else inputs
    folder, passed_over = folder_of(model), Counter[str]()
    card, files, image_ids = read_card(folder), find_files(paths, passed_over), ImageIds(ids)
    shown = kept = card.threshold if threshold is None else threshold
    check_threshold(shown)
    if json and ids and threshold is None:  # results that will be scored need the weak boxes too
        from scnet.evaluation.evaluate import SCORE_FLOOR

        kept = min(SCORE_FLOOR, shown)
    if json and json.suffix != ".json":
        raise UserError(f"--json needs a .json file of its own, not {json}.")

    with ExitStack() as stack:
        stack.enter_context(claim_file(json, FileKind.RESULTS, ids, *folder.glob("model.*")))
        # A damaged model or a wrong option fails here, before Ray starts.
        detector = load(folder, device=device, exact=exact).using(**options)
        drawings = Drawings.create(draw, paths, card.classes, shown) if draw else None
        if stream:
            reader = stack.enter_context(closing(StreamReader(stream, seconds)))
            stack.enter_context(_on_interrupt(reader.stop))
            results = Predictor(detector, kept, drawings).video(reader)
        elif cluster:
            from pipeline.cluster.ray_predict import predict_on_cluster

            results = predict_on_cluster(folder, files, kept, drawings, exact=exact, **options)
        else:
            results = Predictor(detector, kept, drawings)(files)

        started, images, objects, skipped = time.perf_counter(), 0, 0, 0
        append = stack.enter_context(results_file(json, card, image_ids)) if json else None
        # On a terminal, the results' own lines show the progress.
        bar = stack.enter_context(progress("Images", None, visible=not sys.stdout.isatty()))
        for result in results:
            bar.advance()
            if isinstance(result, Skipped):
                skipped += 1
                say(f"Skipped. {result.reason}")
                continue
            found = result.found.above(shown)
            images, objects = images + 1, objects + len(found)
            print(_line(result._replace(found=found), card), flush=True)
            if append:
                append(result)
        if not images:
            raise UserError("None of the inputs could be read.")
    elapsed = time.perf_counter() - started
    note = f", and skipped {skipped} unreadable" if skipped else ""
    say(f"Found {objects} objects in {images} images in {elapsed:.1f} s{note}.")
    if passed_over:
        say(describe_passed_over(passed_over))
    for title, path in (("Results", json), ("Drawings", draw)):
        if path:
            say(f"{title}: {path}")


@contextmanager
def _on_interrupt(stop: Callable[[], None]) -> Iterator[None]:
    """Ctrl-C and SIGTERM are how a stream ends, so they keep the results and the drawing."""
    numbers = (signal.SIGINT, signal.SIGTERM)
    before = [signal.signal(number, lambda *_: stop()) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, before, strict=True):
            signal.signal(number, handler)


def _line(prediction: Prediction, card: ModelCard) -> str:
    """For example `street.jpg: 3 car, 1 person`."""
    path, frame, found = prediction
    counts = Counter(found.labels.tolist()).most_common()
    objects = ", ".join(f"{count} {card.classes[label]}" for label, count in counts) or "nothing"
    most = ", which is the limit" if len(found) == card.max_detections else ""
    return printable(f"{path}{'' if frame is None else f' frame {frame}'}: {objects}{most}")
