"""Label Studio's own JSON export: a list of tasks, with regions in percent of the image."""

import math
import re
from collections import defaultdict
from typing import Any

from scnet.data import limits
from scnet.data.images import SUFFIXES
from scnet.data.listing import Corners, Listing, Sample, bounds, declared_size, number
from scnet.data.names import base, folder_of, split_named, stem, suffix
from scnet.data.repairs import Repair
from scnet.data.tree import Tree
from scnet.errors import UserError

JsonObject = dict[str, Any]

_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-")  # what Label Studio puts before an uploaded name
_KEYS = re.compile(rb'"(from_name|was_cancelled|total_annotations)"')


def label_files(tree: Tree) -> list[str]:
    names = [tree.chosen] if tree.chosen else tree.with_suffix(".json")
    return [
        name
        for name in names
        if tree.start(name).lstrip(b"\xef\xbb\xbf \t\r\n").startswith(b"[")
        and _KEYS.search(tree.start(name, 1 << 20))
    ]


def read(tree: Tree, files: list[str]) -> Listing:
    listing = Listing(accounted=set(files))
    owners: dict[str, str] = {}
    for name in files:
        for position, task in enumerate(tree.json(name, limits.INDEX_FILE_BYTES)):
            try:
                _read_task(tree, name, task, listing, owners)
            except UserError:
                raise
            except (ValueError, LookupError, TypeError, AttributeError) as error:
                cause = f"it has no {error}" if isinstance(error, KeyError) else error
                raise UserError(f"{name}, task {position + 1} cannot be read: {cause}.") from None
    listing.sort_classes()
    listing.split_by_folders()
    return listing


def _read_task(
    tree: Tree, name: str, task: JsonObject, listing: Listing, owners: dict[str, str]
) -> None:
    written, split = _image_path(task["data"]), split_named(f"{folder_of(name)}/{stem(name)}")
    image = tree.find_image(written, name, split)
    image = image or tree.find_image(_UPLOAD_PREFIX.sub("", base(written)), name, split)
    done = [own for own in task.get("annotations") or () if not own.get("was_cancelled")]
    done.sort(key=lambda own: (bool(own.get("ground_truth")), own.get("updated_at") or ""))
    *others, regions = [_regions(own["result"]) for own in done] or [[]]
    if not image:
        detail = f"{written} is not in the dataset"
        listing.repairs.add(Repair.NO_IMAGE, name, detail, sum(map(len, [*others, regions])))
        return
    if not done:
        listing.accounted.add(image)
        listing.repairs.add(Repair.UNLABELLED, image, f"its task in {name} is not annotated")
        return
    if image in owners:
        raise UserError(f"{owners[image]} and {name} both have a task for {image}. Remove one.")
    owners[image] = name
    for other in others:
        detail = "it has several annotations: the ground truth or else the newest is read"
        listing.repairs.add(Repair.REPEATED_IMAGE, image, detail, len(other))
    place = listing.add_image(Sample(image, split, relative=True))
    for region in regions:
        _read_region(name, region, place, listing)


def _image_path(data: JsonObject) -> str:
    """The labelling interface chooses the key. Local storage puts the path after `?d=`."""
    for value in data.values():
        path = str(value).rpartition("?d=")[2].partition("?")[0]
        if suffix(path) in SUFFIXES:
            return path
    raise ValueError('its "data" names no image file')


def _regions(results: list[JsonObject]) -> list[JsonObject]:
    """One region may come as several results with one id, such as a shape and then its label."""
    regions: dict[object, JsonObject] = defaultdict(dict)
    for position, result in enumerate(results):
        if re.match("rectangle|polygon|ellipse|keypoint|brush|labels", result.get("type", "")):
            regions[result.get("id", position)] |= result | result["value"]
    return list(regions.values())


def _read_region(name: str, region: JsonObject, place: int, listing: Listing) -> None:
    image = listing.samples[place].name
    titles = [title for key in region if key.endswith("labels") for title in region[key]]
    corners = _corners(region)
    if corners is None or not titles:
        detail = f"a {region['type']} region of {image} has no box or no label"
        listing.repairs.add(Repair.NO_BOX, name, detail, 1, intended="parentID" in region)
        return
    if "points" in region or number(region.get("rotation") or 0):
        listing.repairs.add(Repair.POLYGON if "points" in region else Repair.ROTATED, image)
    for title in titles:
        listing.add_box(place, corners, listing.add_class(title, None, name))


def _corners(region: JsonObject) -> Corners | None:
    """A region's xyxy box, in fractions. A rectangle rotates about its top left corner."""
    if "points" in region:
        return bounds([number(value) / 100 for x, y in region["points"] for value in (x, y)])
    if "height" not in region and "radiusX" not in region:
        return None
    x, y = number(region["x"]) / 100, number(region["y"]) / 100
    angle = math.radians(number(region.get("rotation") or 0))
    size = declared_size(region.get("original_width"), region.get("original_height"))
    if angle and not size:
        raise ValueError("a rotated region has no original_width and original_height")
    aspect = size[0] / size[1] if size else 1
    keys = ("radiusX", "radiusY") if "radiusX" in region else ("width", "height")
    width, height = (number(region[key]) / 100 for key in keys)
    across = width * math.cos(angle), width * math.sin(angle) * aspect
    down = -height * math.sin(angle) / aspect, height * math.cos(angle)
    if "radiusX" in region:
        reach_x, reach_y = map(math.hypot, across, down, strict=False)
        return x - reach_x, y - reach_y, x + reach_x, y + reach_y
    steps = [(a, b) for a in (0, 1) for b in (0, 1)]
    return bounds([(x, y)[i] + a * across[i] + b * down[i] for a, b in steps for i in (0, 1)])
