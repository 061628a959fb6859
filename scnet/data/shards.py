"""A prepared dataset: the source's image files end to end in shards, and arrays that index them.

Everything is memory-mapped, so opening costs the same for any size and loader processes share
one copy.
"""

import copy
import mmap
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from scnet.data.identity import identity, read_small
from scnet.data.images import Pixels, decode
from scnet.data.pixel_range import PixelRange
from scnet.errors import UserError
from scnet.files import check_format, read_json

FORMAT = 1
MANIFEST = "scnet-dataset.json"


class ImageLabels(NamedTuple):
    """One image's boxes (K, 4) as xyxy upright pixels, class indices (K,) and crowd flags (K,)."""

    boxes: NDArray[np.float32]
    labels: NDArray[np.int64]
    crowd: NDArray[np.bool_]


def is_prepared(path: Path) -> bool:
    return (path / MANIFEST).is_file()


def shard_path(root: Path, number: int) -> Path:
    return root / "shards" / f"{number:03d}.bin"


def _column_path(root: Path, split: str, column: str) -> Path:
    return root / "index" / f"{split}.{column}.npy"


def write_index(
    root: Path, split: str, file_names: Sequence[str], columns: Mapping[str, NDArray[Any]]
) -> None:
    """Store the arrays that `Split` reads."""
    names = [name.encode("utf-8", "surrogateescape") for name in file_names]
    name_columns = {
        "names": np.frombuffer(b"".join(names), np.uint8),
        "name_starts": np.cumsum([0, *map(len, names)]),
    }
    (root / "index").mkdir(exist_ok=True)
    for column, values in {**columns, **name_columns}.items():
        np.save(_column_path(root, split, column), values)


class Split:
    """The N images of one split, with their labels. It pickles as little more than its path.

    `sizes` is (N, 2) upright width and height, and `image_ids` (N,) the ids used in `truth`.
    `labels` holds class indices: one an image in a classification set, else one a box.
    `boxes` and `crowd` hold all the split's boxes; `objects` gives one image's.
    """

    def __init__(
        self,
        root: Path,
        name: str,
        labelled: bool = True,
        pixel_range: PixelRange | None = None,
        subset: NDArray[np.int64] | None = None,
    ) -> None:
        """With `subset`, the split has only the images at those sorted places in its folder."""
        self.pixel_range, self.subset = pixel_range, subset
        self.root = root
        self.name = name
        self.labelled = labelled
        self.truth = root / f"{name}.json"
        self.sizes: NDArray[np.int64] = self._column("sizes")
        self.image_ids: NDArray[np.int64] = self._column("image_ids")
        self.labels: NDArray[np.int64] = self._column("labels")
        self.boxes: NDArray[np.float32] = self._column("boxes")
        self.crowd: NDArray[np.bool_] = self._column("crowd")
        self.box_starts: NDArray[np.int64] = self._column("box_starts")  # (N + 1,)
        self._places = self._column("places")  # (N, 3): shard, offset, length
        self._names = self._column("names")
        self._name_starts = self._column("name_starts")
        self._shards: dict[int, mmap.mmap] = {}
        if subset is not None:
            counts = np.diff(self.box_starts)
            kept = np.repeat(np.isin(np.arange(len(counts)), subset), counts)
            self.labels = self.labels[kept if len(self.boxes) or not len(self.labels) else subset]
            self.boxes, self.crowd = self.boxes[kept], self.crowd[kept]
            self.box_starts = np.concatenate([[0], np.cumsum(counts[subset])])
            self.sizes, self.image_ids = self.sizes[subset], self.image_ids[subset]
            self._places = self._places[subset]

    def __len__(self) -> int:
        return len(self.sizes)

    def __reduce__(self) -> tuple[type[Split], tuple[object, ...]]:
        return Split, (self.root, self.name, self.labelled, self.pixel_range, self.subset)

    @cached_property
    def identities(self) -> NDArray[np.uint64]:
        """(N,) a hash of each image's pixels. It is computed here if the folder lacks it."""
        if _column_path(self.root, self.name, "identities").exists():
            return self._column("identities")[slice(None) if self.subset is None else self.subset]
        with ThreadPoolExecutor(4) as pool:
            found = pool.map(lambda index: identity(read_small(self.data(index))), range(len(self)))
            return np.fromiter(found, np.uint64)

    def data(self, index: int) -> bytes:
        """The source's image file, unchanged."""
        shard, offset, length = self._places[index].tolist()
        if shard not in self._shards:
            self._shards[shard] = self._map_shard(shard)
        return self._shards[shard][offset : offset + length]

    def image(self, index: int, longest: int | None = None) -> Pixels:
        """Upright RGB (H, W, 3). With `longest` it may be smaller than `sizes` says."""
        return decode(self.data(index), longest, self.pixel_range)

    def file_name(self, index: int) -> str:
        """The image's path inside its source."""
        place = index if self.subset is None else self.subset[index]
        name = self._names[self._span(self._name_starts, place)].tobytes()
        return name.decode("utf-8", "surrogateescape")

    def objects(self, index: int) -> ImageLabels:
        span = self._span(self.box_starts, index)
        return ImageLabels(
            self.boxes[span].copy(), self.labels[span].copy(), self.crowd[span].copy()
        )

    @staticmethod
    def _span(starts: NDArray[np.int64], index: int) -> slice:
        return slice(starts[:-1][index], starts[1:][index])

    def _column(self, column: str) -> NDArray[Any]:
        path = _column_path(self.root, self.name, column)
        try:
            return np.asarray(np.load(path, mmap_mode="r"))
        except OSError, ValueError, EOFError:
            raise UserError(f"{path} is missing or damaged. Prepare the dataset again.") from None

    def _map_shard(self, number: int) -> mmap.mmap:
        path = shard_path(self.root, number)
        try:
            with path.open("rb") as file:
                return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        except FileNotFoundError, ValueError:
            raise UserError(f"{path} is missing or damaged. Prepare the dataset again.") from None


class Dataset:
    """A folder that `scnet.data.prepare.prepare` wrote."""

    def __init__(self, path: Path) -> None:
        self.path = Path(path).absolute()
        if not is_prepared(self.path):
            raise UserError(f"{path} is not a prepared dataset: it has no {MANIFEST}.")
        manifest = read_json(self.path / MANIFEST)
        check_format(manifest.get("format_version"), FORMAT, self.path / MANIFEST)
        self.kind: str = manifest["kind"]
        self.classes: tuple[str, ...] = tuple(manifest["classes"])
        self.category_ids: tuple[int, ...] = tuple(manifest["category_ids"])
        self.fingerprint: str = manifest["fingerprint"]
        self.splits: tuple[str, ...] = tuple(manifest["splits"])
        ends = manifest.get("pixel_range")  # only images of more than 8 bits a channel have one
        self.pixel_range: PixelRange | None = (ends[0], ends[1]) if ends else None
        self._unlabelled: list[str] = manifest["unlabelled"]
        self._subsets: dict[str, NDArray[np.int64]] = {}

    def split(self, name: str) -> Split:
        if name not in self.splits:
            raise UserError(f"The dataset has no split {name!r}, only {', '.join(self.splits)}.")
        labelled = name not in self._unlabelled
        return Split(self.path, name, labelled, self.pixel_range, self._subsets.get(name))

    def with_images(self, split: str, indices: NDArray[np.int64]) -> Dataset:
        """A view in which `split` has only the images at these sorted indices."""
        view, before = copy.copy(self), self._subsets.get(split)
        view._subsets = self._subsets | {split: indices if before is None else before[indices]}
        return view
