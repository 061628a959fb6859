"""`scnet bench`."""

from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from pipeline.cli.options import Device, Size
from scnet.errors import UserError
from scnet.outputs import FileKind, claim_file
from scnet.progress import say

MOST_IMAGES = 16


def bench(
    model: Annotated[str, typer.Argument(help="A model folder, or models:/NAME@ALIAS.")],
    images: Annotated[
        str | None, typer.Option(help="Time on this image, folder or glob, not a generated image.")
    ] = None,
    seconds: Annotated[float, typer.Option(help="How long to measure.")] = 10.0,
    size: Size = None,
    device: Device = None,
    exact: Annotated[
        bool, typer.Option("--exact", help="Run on the CPU in float32, not in bf16 or fp16.")
    ] = False,
    json: Annotated[Path | None, typer.Option(help="Write the figures to this file.")] = None,
) -> None:
    """Time a model from a decoded image to its boxes, one image at a time.

    Example: scnet bench exported/ --images photos/
    """
    from scnet.api.loading import folder_of, load
    from scnet.files import write_json
    from scnet.inference.latency import DEFAULT_IMAGE, PAUSE_SECONDS, measure
    from scnet.inference.pictures import as_array
    from scnet.inference.sources import find_files, is_video
    from scnet.model.card import read_card

    if not 0 < seconds <= 3600:
        raise UserError(f"--seconds must be over 0 and at most 3600, not {seconds}.")
    stills = (path for path in find_files([images] if images else []) if not is_video(path))
    pictures = [as_array(path) for path in islice(stills, MOST_IMAGES)]
    if images and not pictures:
        raise UserError(f"{images} has only videos, and --images needs still images.")
    folder = folder_of(model)
    generated = "generated, {}x{}".format(*read_card(folder).image_size or DEFAULT_IMAGE)
    given = f"{len(pictures)} from {images}" if images else generated
    with claim_file(json, FileKind.TIMINGS, *folder.glob("model.*")):
        detector = load(folder, device=device, exact=exact).using(size=size)
        latency = measure(detector, pictures, seconds)
        if json:
            write_json(json, latency.figures() | {"size": detector.card.size, "images": given})
    print(f"runtime            {latency.runtime} at {detector.card.size} px")
    print(f"hardware           {latency.hardware}")
    print(f"images             {given}")
    print(f"{PAUSE_SECONDS * 1000:.0f} ms between images (the pace of a latency budget)")
    print(f"  median           {latency.paced_ms:.2f} ms")
    print(f"  95th percentile  {latency.paced_p95_ms:.2f} ms")
    print("back to back")
    print(f"  median           {latency.median_ms:.2f} ms")
    print(f"    preparation    {latency.prepare_ms:.2f} ms")
    print(f"    network        {latency.network_ms:.2f} ms")
    print(f"    selection      {latency.post_ms:.2f} ms")
    print(f"  95th percentile  {latency.p95_ms:.2f} ms")
    print(f"  throughput       {latency.per_second:.1f} images/s")
    if json:
        say(f"Wrote {json}")
