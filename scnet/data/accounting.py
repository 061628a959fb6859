"""Account for every image, label file and object of a source: each is used or named as unused."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from scnet.data import limits
from scnet.data.listing import Listing
from scnet.data.names import TEST, TRAIN, VAL, base, fold, is_class_list, split_named, stem, suffix
from scnet.data.repairs import Entry, Repair
from scnet.data.tree import LABEL_SUFFIXES, UNREAD_SUFFIXES, Tree
from scnet.errors import UserError

_NOT_LABELS = re.compile(r"readme.*|licen[cs]e.*|requirements|notes|.*submission.*")
_LABEL_NAME = re.compile(r"annot|label|box|ground.?truth")
_BOX_CONTENT = re.compile(
    r"box|x_?min|\bx1\b|points|polygon|coordinates|region|\d([ \t,;]{1,4}-?[\d.]{1,24}){3}"
)
_SEPARATORS = re.compile(r"""["'<>,;/\\\t\r\n]""")
_SAMPLE_BYTES = 8 << 20
_LOSSES = {
    Repair.NO_AREA,
    Repair.NO_BOX,
    Repair.NO_IMAGE,
    Repair.UNUSED_IMAGE,
    Repair.UNREADABLE,
    Repair.MISFIT,
}
LOSS_ADVICE = (
    "To go on without them, use `scnet prepare --max-loss 1`, and name its output as data."
)


def too_many(count: int, total: int, share: float) -> bool:
    """Whether `count` is over the share of `total`, and more than a stray few."""
    return count > share * total and (count > limits.STRAY_FAULTS or count > total / 2)


def unread_files(tree: Tree, listing: Listing) -> list[str]:
    """The files that could hold labels, and that no reader has used or reported."""
    return [
        name
        for name in tree.with_suffix(*LABEL_SUFFIXES, *UNREAD_SUFFIXES)
        if name not in listing.accounted
        and not (_NOT_LABELS.fullmatch(fold(stem(name))) or is_class_list(name))
        and "imagesets/" not in fold(name)
    ]


def first_label_file(tree: Tree, files: list[str]) -> str | None:
    """The first of `files` that looks like labels by its name, or that names an image."""
    for name in files:
        if suffix(name) in UNREAD_SUFFIXES or _LABEL_NAME.search(fold(name)):
            return name
    return next((name for name, _ in _images_named(tree, files, tree.images)), None)


def report_unused(tree: Tree, listing: Listing, max_loss: float | None) -> None:
    """Report what no reader did. It is an error if unread files have boxes for many images."""
    files = unread_files(tree, listing)
    labelled = {sample.name for sample in listing.samples if sample.labelled}
    if max_loss is not None and (
        others := [i for i in tree.images if i not in labelled and i not in listing.accounted]
    ):
        with_boxes = [name for name in files if _BOX_CONTENT.search(_text(tree, name, 1 << 14))]
        lost = {image: name for name, image in _images_named(tree, with_boxes, others)}
        if too_many(len(lost), len(lost) + len(labelled), max_loss):
            image, name = next(iter(lost.items()))
            raise UserError(
                f"{len(lost):,} images have labels in files that are not read, such as {image} in "
                f"{name}. Convert those to the layout of the other labels. {LOSS_ADVICE}"
            )
    for name in files:
        listing.repairs.add(Repair.UNUSED_FILE, name, "it is not part of the layout that was read")
    used = {sample.name for sample in listing.samples}
    for image in tree.images:
        if image not in used and image not in listing.accounted:
            listing.repairs.add(Repair.UNUSED_IMAGE, image)


def _images_named(tree: Tree, files: list[str], images: Iterable[str]) -> Iterator[tuple[str, str]]:
    """(file, image) where a file is named after an image, or has the image's name in its text."""
    by_stem, by_name = defaultdict(list), defaultdict(list)
    for image in images if files else ():
        by_stem[key := fold(stem(image))].append(image)
        by_name[fold(base(image))].append(image)
        if len(key) >= 8:  # too long to appear by chance
            by_name[key].append(image)
    for name in files:
        yield from ((name, image) for image in by_stem.pop(fold(stem(name)), ()))
        for piece in _SEPARATORS.split(_text(tree, name, _SAMPLE_BYTES)):
            for word in (piece.strip(), *piece.split()):
                yield from ((name, image) for image in by_name.pop(word, ()))


def _text(tree: Tree, name: str, size: int) -> str:
    return fold(tree.start(name, size).decode(errors="replace"))


def skip_unlabelled(listing: Listing) -> None:
    """A few images with no label file are background. Many of them are not labelled yet."""
    splits = [sample.split or TRAIN for sample in listing.samples]
    totals = Counter(splits)
    bare = Counter(s for s, own in zip(splits, listing.samples, strict=True) if not own.labelled)
    if 0 < bare[TEST] == totals[TEST]:
        listing.unlabelled.add(TEST)
    skipped = set()
    for index, (split, sample) in enumerate(zip(splits, listing.samples, strict=True)):
        if sample.labelled or split in listing.unlabelled:
            continue
        # A split with no labels at all stays, so that its lack of boxes is reported as an error.
        is_empty = split in (TRAIN, VAL) and bare[split] == totals[split]
        if too_many(bare[split], totals[split], limits.BACKGROUND_SHARE) and not is_empty:
            skipped.add(index)
        listing.repairs.add(
            Repair.UNLABELLED if index in skipped else Repair.NO_LABEL_FILE, sample.name
        )
    listing.remove_images(skipped)


def check_losses(listing: Listing, kept: int, max_loss: float) -> None:
    """Refuse to go on with `kept` objects if too many others were left out."""
    present = {sample.split or TRAIN for sample in listing.samples}

    def is_loss(entry: Entry) -> bool:
        if entry.kind is Repair.NO_IMAGE and split_named(entry.file) in {TRAIN, TEST} - present:
            return False  # people fetch only the images of the splits that they need
        return entry.kind in _LOSSES and entry.objects > 0 and not entry.intended

    losses = list(filter(is_loss, listing.repairs.made))
    lost = sum(entry.objects for entry in losses)
    if lost > max_loss * (kept + lost) and (len(losses) > limits.STRAY_FAULTS or lost >= kept):
        kind = Counter(entry.kind for entry in losses).most_common(1)[0][0]
        examples = [f"\n  {e.file}: {e.detail}" for e in losses if e.kind is kind][:3]
        raise UserError(
            f"{lost:,} of {kept + lost:,} labelled objects would be left out, which is over the "
            f"limit of {max_loss:.0%}:{''.join(examples)}\n{LOSS_ADVICE}"
        )
