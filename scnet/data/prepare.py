"""From a dataset as its owner keeps it to a prepared one: read, check, pack and summarise."""

import errno
import hashlib
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from scnet.data import limits
from scnet.data.accounting import LOSS_ADVICE, check_losses, skip_unlabelled, too_many
from scnet.data.archives import ARCHIVE_SUFFIX
from scnet.data.boxes import clean_boxes, with_regions_for_each_class
from scnet.data.images import HEIC_REFUSAL, HEIC_SUFFIXES
from scnet.data.listing import CROWD, DETECTION, IMAGE, Listing
from scnet.data.names import SPLITS, TRAIN, VAL, suffix
from scnet.data.packing import Mapper, map_in_threads, pack_images
from scnet.data.pixel_range import PixelRange, choose_range
from scnet.data.readers.layouts import check_layout, read_source
from scnet.data.repairs import Repair
from scnet.data.shards import FORMAT, MANIFEST, Dataset, is_prepared
from scnet.data.source import locate, open_tree
from scnet.data.splits import assign_splits
from scnet.data.summary import SHEET, SUMMARY, repair_lines, split_was_made, write_summary
from scnet.data.tree import walk
from scnet.data.writing import write_dataset
from scnet.errors import UserError
from scnet.files import digest, read_json, staged_folder, user_cache
from scnet.progress import say


def prepare(
    source: Path,
    out: Path,
    *,
    layout: str | None = None,
    mapper: Mapper = map_in_threads,
    whole: bool = False,
    earlier: Path | Mapping[int, str] | None = None,
    max_loss: float = limits.LOSS_SHARE,
) -> Dataset:
    """Prepare `source` into the folder `out`, whole or not at all. The source is only read.

    With `whole`, every labelled image is in the validation split. If a validation split has to be
    made, images keep the sides that they have in the prepared folder `earlier`, by default `out`.
    It may also be the sides themselves, by image identity.
    It is an error to leave out more than the share `max_loss` of the objects or images.
    """
    source, out = Path(source), Path(out)
    check_layout(layout)
    with _clear_failures(out):
        _check_apart(locate(source)[0], out)
        old_splits = read_json(out / MANIFEST).get("splits", ()) if is_prepared(out) else ()
        with staged_folder(out, marker=MANIFEST) as folder:
            if is_prepared(source):
                _copy(Dataset(source), folder)
            else:
                sides = earlier if isinstance(earlier, Mapping) else _sides(earlier or out)
                _build(source, folder, layout, mapper, whole, sides, max_loss)
        dataset = Dataset(out)
        for split in set(old_splits) & set(SPLITS):
            if split not in dataset.splits or dataset.kind != DETECTION:
                (out / f"{split}.json").unlink(missing_ok=True)
    _say_repairs(dataset)
    return dataset


def open_dataset(source: Path, *, whole: bool = False, layout: str | None = None) -> Dataset:
    """A prepared dataset as it is. Any other is prepared into the user's cache, once per change."""
    source = Path(source)
    if is_prepared(source):
        if whole:
            raise UserError(f"{source} is prepared, so its splits are fixed. Name one of them.")
        return Dataset(source)
    readers = (path.read_bytes() for path in sorted(Path(__file__).parent.rglob("*.py")))
    current = digest(source_fingerprint(source), *readers)  # an upgrade may read it better
    cache = user_cache() / "datasets"
    home = cache / digest(str(source.resolve()), whole, *filter(None, [layout]))
    with _clear_failures(home):
        home.mkdir(parents=True, exist_ok=True)
        with FileLock(home / "lock"):  # two runs on one source prepare it once
            if is_prepared(home / current):
                dataset = Dataset(home / current)
                _say_repairs(dataset)
                return dataset
            # Keep the version before this one too: a run may still be reading it.
            last = max(filter(is_prepared, home.iterdir()), key=os.path.getmtime, default=None)
            for stale in [entry for entry in home.iterdir() if entry.is_dir() and entry != last]:
                shutil.rmtree(stale)
            return prepare(source, home / current, layout=layout, whole=whole, earlier=last)


def source_fingerprint(source: Path) -> str:
    """A hash that changes when any label or image does. It reads no file's content.

    The change time is part of it, since copying and unpacking can keep the modification time.
    """
    source = Path(source)
    if is_prepared(source):
        return Dataset(source).fingerprint
    with _clear_failures(source):
        root, chosen = locate(source)
        files = walk(root) if root.is_dir() else [(root.name, root)]
        total = hashlib.sha256()
        for name, entry in chain(files, chosen.items()):
            status = os.stat(entry)  # noqa: PTH116
            total.update(
                repr((name, status.st_size, status.st_mtime_ns, status.st_ctime_ns)).encode()
            )
    return digest(FORMAT, next(iter(chosen), None), total.digest())


def _build(
    source: Path,
    folder: Path,
    layout: str | None,
    mapper: Mapper,
    whole: bool,
    sides: Mapping[int, str],
    max_loss: float,
) -> None:
    scratch = folder / "unpacked"
    say(f"Reading {source}")
    tree = open_tree(source, scratch)
    if tree.chosen and tree.root.resolve() != source.resolve().parent:
        say(f"{tree.chosen} describes the images in {tree.root}")
    layout, listing = read_source(tree, layout, max_loss)
    skip_unlabelled(listing)
    for name in filter(ARCHIVE_SUFFIX.search, tree.files):
        listing.repairs.add(
            Repair.UNUSED_FILE, name, "it is a backup, is damaged, or has no labels"
        )
    for sample in listing.samples if whole else ():
        sample.split = sample.split if sample.split in listing.unlabelled else VAL
    _check_listing(listing, source)
    check_losses(listing, sum(sample.objects for sample in listing.samples), max_loss)
    names = [sample.name for sample in listing.samples]
    info, unreadable, digests = pack_images(names, [tree.files[n] for n in names], folder, mapper)
    del tree
    shutil.rmtree(scratch, ignore_errors=True)

    usable = np.array([name not in unreadable for name in names])
    rows, misfits = clean_boxes(listing, info, usable)
    usable[list(misfits)] = False
    damaged = {index: unreadable[name] for index, name in enumerate(names) if name in unreadable}
    _skip(listing, Repair.UNREADABLE, damaged, max_loss)
    _skip(listing, Repair.MISFIT, misfits, max_loss)
    check_losses(listing, len(rows), max_loss)
    if whole:  # an image that was in two splits counts once
        firsts = np.unique(info["identity"], return_index=True)[1]
        for index in np.setdiff1d(np.flatnonzero(usable), firsts).tolist():
            usable[index] = False
            listing.skip_image(index, Repair.REPEATED_IMAGE, "the dataset has the same image twice")
    members, near_copies = assign_splits(listing, rows, info, usable, sides)
    _check_boxes(listing, rows, members)
    for index in np.flatnonzero(info["unused_bands"]).tolist():
        detail = f"its last {info['unused_bands'][index]} bands are not read"
        listing.repairs.add(Repair.EXTRA_BANDS, names[index], detail)
    pixel_range, warnings = _pixel_range(info["extremes"][usable])
    objects = sum(listing.samples[i].objects for images in members.values() for i in images)
    rows = with_regions_for_each_class(rows, len(listing.classes))
    write_dataset(folder, listing, rows, info, members, digests, pixel_range)
    write_summary(Dataset(folder), layout, listing.repairs, objects, near_copies, warnings)


def _sides(prepared: Path) -> dict[int, str]:
    """Image identity -> split, if `prepared` holds a dataset whose validation split was made."""
    with suppress(UserError):  # a damaged folder is being prepared again
        if is_prepared(prepared) and split_was_made(Dataset(prepared)):
            splits = map(Dataset(prepared).split, (VAL, TRAIN))
            return {own: split.name for split in splits for own in split.identities.tolist()}
    return {}


def _pixel_range(extremes: NDArray[np.float32]) -> tuple[PixelRange | None, list[str]]:
    """One range for the images of more than 8 bits, and a warning if some lie far outside it."""
    extremes = extremes[~np.isnan(extremes[:, 0])]
    if not len(extremes):
        return None, []
    low, high = choose_range(extremes)
    flat = np.count_nonzero((extremes[:, 1] < low + (high - low) / 32) | (extremes[:, 0] >= high))
    warning = (
        f"{flat:,} images are almost black or white in the dataset's range of pixel values, "
        f"{low:g} to {high:g}. If they are from another camera, convert them to the same scale."
    )
    return (low, high), [warning] if flat else []


def _copy(dataset: Dataset, folder: Path) -> None:
    for name in ("shards", "index"):
        shutil.copytree(dataset.path / name, folder / name, copy_function=shutil.copyfile)
    truths = [f"{split}.json" for split in dataset.splits if dataset.kind == DETECTION]
    for name in (*truths, SUMMARY, SHEET, MANIFEST):
        shutil.copyfile(dataset.path / name, folder / name)


def _check_apart(source: Path, out: Path) -> None:
    if out.resolve().is_relative_to(source.resolve()):
        raise UserError(f"{out} is inside the dataset {source}, which is never written to.")
    if source.resolve().is_relative_to(out.resolve()):
        raise UserError(f"{out} holds the dataset {source}. Name another folder for the output.")


def _check_listing(listing: Listing, source: Path) -> None:
    """Catch what is plain from the labels alone, before the images are packed."""
    if not listing.samples:
        missing = [e for e in listing.repairs.entries() if e["kind"] == "no_image"]
        example = f" For one, {missing[0]['file']}: {missing[0]['reason']}." if missing else ""
        raise UserError(f"None of the images that the labels name is in {source}.{example}")
    if heic := [s.name for s in listing.samples if suffix(s.name) in HEIC_SUFFIXES]:
        raise UserError(f"{HEIC_REFUSAL}: {heic[0]} is one of {len(heic):,}.")
    trains = any(sample.split in (TRAIN, None) for sample in listing.samples)
    if listing.kind == DETECTION and trains and not listing.rows:
        raise UserError(f"The training split has no boxes: the labels in {source} are all empty.")


def _skip(listing: Listing, kind: Repair, reasons: dict[int, str], max_loss: float) -> None:
    """Leave a few bad images out. Many of them mean that the whole copy is at fault."""
    total = len(listing.samples)
    if too_many(len(reasons), total, max_loss):
        cause = "cannot be read" if kind is Repair.UNREADABLE else "do not fit their labels"
        examples = [f"\n  {listing.samples[i].name}: {reasons[i]}" for i in list(reasons)[:5]]
        raise UserError(
            f"{len(reasons):,} of {total:,} images {cause}, too many to skip:"
            f"{''.join(examples)}\n{LOSS_ADVICE}"
        )
    for index, why in reasons.items():
        listing.skip_image(index, kind, why)


def _check_boxes(
    listing: Listing, rows: NDArray[np.float64], members: dict[str, list[int]]
) -> None:
    if not members:
        raise UserError("None of the images can be used.")
    with_boxes = rows[rows[:, CROWD] == 0, IMAGE]
    for split, title in ((TRAIN, "training"), (VAL, "validation")):
        if (
            listing.kind == DETECTION
            and split in members
            and not np.isin(members[split], with_boxes).any()
        ):
            example = listing.samples[members[split][0]].name
            raise UserError(f"The {title} split has no boxes. Check the labels of {example}.")


def _say_repairs(dataset: Dataset) -> None:
    summary = read_json(dataset.path / SUMMARY)
    for line in (*repair_lines(summary, dataset.path), *summary["warnings"]):
        say(line)


@contextmanager
def _clear_failures(out: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise UserError(
                f"There is no space left for {out}. A prepared dataset takes as much as its "
                "images. Free some, or name another folder, and run again."
            ) from None
        raise UserError(
            f"Cannot prepare {error.filename or out}: {error.strerror or error}."
        ) from None
