"""Check each image and copy its file into a shard: the parallel part of preparation."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from scnet.data import limits
from scnet.data.archives import Blob
from scnet.data.identity import identity, read_small
from scnet.data.images import ImageTooLargeError, StoredImage
from scnet.data.near_copies import THUMBNAIL_SHAPE, thumbnail
from scnet.data.pixel_range import choose_range, extremes, to_8_bit
from scnet.data.shards import shard_path
from scnet.errors import UserError
from scnet.machine import machine_cores
from scnet.progress import progress

_MOST_SHARDS = 128  # a loader keeps each one open
_FEWEST_IMAGES = 16

# What packing learns of an image. `extremes` is NaN for an image of 8 bits a channel.
IMAGE_INFO = np.dtype(
    [
        ("place", "i8", 3),
        ("size", "i8", 2),
        ("orientation", "i1"),
        ("unused_bands", "i4"),
        ("identity", "u8"),
        ("extremes", "f4", 2),
        ("thumbnail", "u1", THUMBNAIL_SHAPE),
    ]
)


@dataclass(frozen=True)
class ShardTask:
    """The images of one shard."""

    number: int
    path: Path
    names: list[str]
    blobs: list[Blob]


@dataclass(frozen=True)
class PackedShard:
    """A finished task. A failure is returned, not raised, so every mapper reports it alike."""

    number: int
    info: NDArray[np.void]
    unreadable: dict[str, str]  # name -> reason
    digest: str
    failure: UserError | OSError | None = None


# Runs the function on every task, anywhere, and yields the results in any order.
Mapper = Callable[[Callable[[ShardTask], PackedShard], Sequence[ShardTask]], Iterable[PackedShard]]


def map_in_threads(
    function: Callable[[ShardTask], PackedShard], tasks: Sequence[ShardTask]
) -> Iterator[PackedShard]:
    """Decoding, hashing and file access all release the GIL, so threads fill the cores."""
    with ThreadPoolExecutor(min(machine_cores(), 16)) as pool:
        yield from pool.map(function, tasks)


def pack_images(
    names: list[str], blobs: list[Blob], root: Path, mapper: Mapper
) -> tuple[NDArray[np.void], dict[str, str], list[str]]:
    """Write the shards. Returns IMAGE_INFO, the unreadable images, and the shards' hashes.

    How images are shared among shards depends on their count alone, so the result is the same
    from one process or many.
    """
    for name, blob in zip(names, blobs, strict=True):
        if blob.size > limits.IMAGE_BYTES:
            raise UserError(f"{name} is larger than the limit of {limits.IMAGE_BYTES >> 20:,} MiB.")
    step = max(_FEWEST_IMAGES, -(-len(names) // _MOST_SHARDS))
    tasks = [
        ShardTask(number, shard_path(root, number), names[at : at + step], blobs[at : at + step])
        for number, at in enumerate(range(0, len(names), step))
    ]
    tasks[0].path.parent.mkdir()
    done = []
    with progress("Packing images", len(names)) as bar:
        results = mapper(pack, tasks)
        try:
            for packed in results:
                if packed.failure:
                    raise packed.failure
                done.append(packed)
                bar.advance(len(packed.info))
        finally:
            if isinstance(results, Generator):
                results.close()  # stop the workers before their folder is removed
    done.sort(key=lambda packed: packed.number)
    unreadable = {name: why for packed in done for name, why in packed.unreadable.items()}
    return np.concatenate([p.info for p in done]), unreadable, [p.digest for p in done]


def pack(task: ShardTask) -> PackedShard:
    info = np.zeros(len(task.names), IMAGE_INFO)
    unreadable: dict[str, str] = {}
    content = hashlib.sha256()
    try:
        with task.path.open("wb", buffering=1 << 20) as shard:
            offset = 0
            for index, (name, blob) in enumerate(zip(task.names, task.blobs, strict=True)):
                try:
                    data = blob.read()
                    image = read_small(data)
                except ImageTooLargeError as error:
                    return PackedShard(task.number, info, {}, "", UserError(f"{name}: {error}."))
                except (UserError, PermissionError) as error:
                    unreadable[name] = getattr(error, "strerror", None) or str(error)
                    continue
                info[index] = (task.number, offset, len(data)), *_inspect(image)
                content.update(data)
                offset += shard.write(data)
    except OSError as error:
        return PackedShard(task.number, info, {}, "", error)
    return PackedShard(task.number, info, unreadable, content.hexdigest())


def _inspect(image: StoredImage) -> tuple[object, ...]:
    """The fields of IMAGE_INFO after `place`."""
    is_8_bit = image.values.dtype == np.uint8
    ends = (np.nan, np.nan) if is_8_bit else extremes(image.values)
    pixels = to_8_bit(image.values, None if is_8_bit else choose_range(np.array([ends])))
    described = image.size, image.orientation, image.unused_bands
    return *described, identity(image), ends, thumbnail(pixels)
