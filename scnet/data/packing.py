"""Check each image and copy its file into a shard: the parallel part of preparation."""

import hashlib
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from scnet.data import limits
from scnet.data.archives import Blob
from scnet.data.images import ImageTooLargeError, decode_with_size
from scnet.data.shards import shard_path
from scnet.errors import UserError
from scnet.progress import progress

_MOST_SHARDS = 128  # a loader keeps each one open
_FEWEST_IMAGES = 16
_CHECK_SIDE = 48  # decoding small still reads every byte of a JPEG, and skips most of the work

# What packing learns of an image. `pixels` is a hash that survives a change of name or metadata.
FACTS = np.dtype(
    [("place", "i8", 3), ("size", "i8", 2), ("orientation", "i8"), ("pixels", "u8", 2)]
)


@dataclass(frozen=True)
class Job:
    """The images of one shard."""

    number: int
    path: Path
    names: list[str]
    blobs: list[Blob]


@dataclass(frozen=True)
class Packed:
    """A finished job. Failures travel as values, so every mapper reports them alike."""

    number: int
    facts: NDArray[np.void]
    unreadable: dict[str, str]  # name -> reason
    digest: str
    failure: UserError | OSError | None = None


# Runs the function on every job, anywhere, and yields the results in any order.
Mapper = Callable[[Callable[[Job], Packed], Sequence[Job]], Iterable[Packed]]


def map_in_threads(function: Callable[[Job], Packed], jobs: Sequence[Job]) -> Iterator[Packed]:
    """Decoding, hashing and file access all release the GIL, so threads fill the cores."""
    with ThreadPoolExecutor(min(cv2.getNumberOfCPUs(), 16)) as pool:
        yield from pool.map(function, jobs)


def pack_images(
    names: list[str], blobs: list[Blob], root: Path, mapper: Mapper
) -> tuple[NDArray[np.void], dict[str, str], list[str]]:
    """Write the shards. Returns each image's FACTS, the unreadable ones, and the shards' hashes.

    How images are shared among shards depends on their count alone, so the result is the same
    from one process or many.
    """
    for name, blob in zip(names, blobs, strict=True):
        if blob.size > limits.IMAGE_BYTES:
            raise UserError(f"{name} is larger than the limit of {limits.IMAGE_BYTES >> 20:,} MiB.")
    step = max(_FEWEST_IMAGES, -(-len(names) // _MOST_SHARDS))
    jobs = [
        Job(number, shard_path(root, number), names[at : at + step], blobs[at : at + step])
        for number, at in enumerate(range(0, len(names), step))
    ]
    jobs[0].path.parent.mkdir()
    done = []
    with progress("Packing images", len(names)) as bar:
        results = mapper(pack, jobs)
        try:
            for packed in results:
                if packed.failure:
                    raise packed.failure
                done.append(packed)
                bar.advance(len(packed.facts))
        finally:
            if isinstance(results, Generator):
                results.close()  # stop the workers before their folder is removed
    done.sort(key=lambda packed: packed.number)
    unreadable = {name: why for packed in done for name, why in packed.unreadable.items()}
    return np.concatenate([p.facts for p in done]), unreadable, [p.digest for p in done]


def pack(job: Job) -> Packed:
    facts = np.zeros(len(job.names), FACTS)
    unreadable: dict[str, str] = {}
    content = hashlib.sha256()
    try:
        with job.path.open("wb", buffering=1 << 20) as shard:
            offset = 0
            for index, (name, blob) in enumerate(zip(job.names, job.blobs, strict=True)):
                try:
                    data = blob.read()
                    pixels, size, orientation = decode_with_size(data, _CHECK_SIDE)
                except ImageTooLargeError as error:
                    return Packed(job.number, facts, {}, "", UserError(f"{name}: {error}."))
                except (UserError, PermissionError) as error:
                    unreadable[name] = getattr(error, "strerror", None) or str(error)
                    continue
                look = hashlib.sha256(repr(size).encode())
                look.update(np.ascontiguousarray(pixels).data)
                place = job.number, offset, len(data)
                facts[index] = place, size, orientation, np.frombuffer(look.digest(), "u8", 2)
                content.update(data)
                offset += shard.write(data)
    except OSError as error:
        return Packed(job.number, facts, {}, "", error)
    return Packed(job.number, facts, unreadable, content.hexdigest())
