"""Bring boxes as written into their image's upright pixels, and repair them."""

import numpy as np
from numpy.typing import NDArray

from scnet.data.images import TURNS
from scnet.data.listing import (
    ANY_CLASS,
    AREA,
    CORNERS,
    CROWD,
    IMAGE,
    LABEL,
    X1,
    X2,
    Y1,
    Y2,
    Listing,
)
from scnet.data.repairs import Repair

Rows = NDArray[np.float64]  # (K, 8), with the columns of scnet.data.listing

_DECIMALS = 3
_ROUNDING = 0.02  # pixels: less than this past the edge is arithmetic, and not worth a report
_SAME_SHAPE = 0.02
_DROPPING = (Repair.NO_AREA, Repair.MERGED)


def clean_boxes(
    listing: Listing, info: NDArray[np.void], usable: NDArray[np.bool_]
) -> tuple[Rows, dict[int, str]]:
    """Clean rows of the `usable` images, sorted by image, and the images that theirs do not fit."""
    rows = listing.box_rows()
    rows = rows[usable[rows[:, IMAGE].astype(np.int64)]]
    rows = rows[np.argsort(rows[:, IMAGE], kind="stable")]
    sizes = np.tile(info["size"][rows[:, IMAGE].astype(np.int64)], 2)  # (K, 4): w, h, w, h
    relative = np.array([sample.relative for sample in listing.samples])
    chosen = relative[rows[:, IMAGE].astype(np.int64)]
    rows[chosen, CORNERS] *= sizes[chosen]

    def note(kind: Repair, rows: Rows, chosen: NDArray[np.bool_]) -> None:
        names = list(listing.classes)
        for row in rows[chosen & (rows[:, LABEL] != ANY_CLASS)]:
            box = ", ".join(f"{value:g}" for value in row[CORNERS].round(2))
            detail = f"{names[int(row[LABEL])]!r} at [{box}]: {kind.value}"
            sample, dropped = listing.samples[int(row[IMAGE])], int(kind in _DROPPING)
            sample.objects -= dropped
            listing.repairs.add(kind, sample.name, detail, dropped)

    note(Repair.ORDERED, rows, (rows[:, X1] > rows[:, X2]) | (rows[:, Y1] > rows[:, Y2]))
    rows[:, CORNERS] = np.sort(rows[:, CORNERS].reshape(-1, 2, 2), axis=1).reshape(-1, 4)
    misfits = _fit_to_images(listing, rows, info, usable)
    fits = ~np.isin(rows[:, IMAGE], list(misfits))

    clipped = rows[:, CORNERS].clip(0, sizes).round(_DECIMALS)
    has_area = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    moved = (np.abs(clipped - rows[:, CORNERS]) > _ROUNDING).any(axis=1)
    note(Repair.NO_AREA, rows, fits & ~has_area)
    note(Repair.CLIPPED, rows, fits & has_area & moved)
    rows[:, CORNERS] = clipped + 0.0  # no negative zeros
    rows = rows[fits & has_area]

    repeated = _repeats(rows)
    note(Repair.MERGED, rows, repeated)
    rows = rows[~repeated]
    areas = ((rows[:, X2] - rows[:, X1]) * (rows[:, Y2] - rows[:, Y1])).round(2 * _DECIMALS)
    rows[:, AREA] = np.where(rows[:, AREA] > 0, rows[:, AREA], areas)
    return rows, misfits


def with_regions_for_each_class(rows: Rows, classes: int) -> Rows:
    """COCO ignores a region for one class, so a region of ANY_CLASS becomes a row for each."""
    if not (regions := rows[:, LABEL] == ANY_CLASS).any():
        return rows
    rows = np.repeat(rows, np.where(regions, classes, 1), axis=0)
    rows[rows[:, LABEL] == ANY_CLASS, LABEL] = np.tile(np.arange(classes), regions.sum())
    return rows


def _repeats(rows: Rows) -> NDArray[np.bool_]:
    """Rows with the image, corners, class and crowd flag of an earlier one."""
    keys = np.ascontiguousarray(rows[:, : CROWD + 1])
    whole_rows = keys.view(np.dtype((np.void, keys.itemsize * keys.shape[1]))).ravel()
    repeated = np.ones(len(rows), bool)
    repeated[np.unique(whole_rows, return_index=True)[1]] = False
    return repeated


def _fit_to_images(
    listing: Listing, rows: Rows, info: NDArray[np.void], usable: NDArray[np.bool_]
) -> dict[int, str]:
    """Deal, in place, with images whose size is not the one that their labels declare."""
    misfits = {}
    starts = np.searchsorted(rows[:, IMAGE], np.arange(len(info) + 1))
    for index, (sample, size) in enumerate(
        zip(listing.samples, info["size"].tolist(), strict=True)
    ):
        if usable[index] and sample.declared and sample.declared != tuple(size):
            own = rows[starts[index] : starts[index + 1]]
            kind = _fit(own, np.array(sample.declared), np.array(size), info["orientation"][index])
            detail = "labelled as {:g}x{:g}, but it is {}x{}".format(*sample.declared, *size)
            if kind is Repair.MISFIT:
                misfits[index] = detail
            else:
                listing.repairs.add(kind, sample.name, detail)
    return misfits


def _fit(
    rows: Rows, declared: NDArray[np.float64], size: NDArray[np.int64], orientation: int
) -> Repair:
    scale = size / declared
    if abs(scale[0] / scale[1] - 1) < _SAME_SHAPE:
        rows[:, CORNERS] *= np.tile(scale, 2)
        rows[:, AREA] *= scale.prod()
        return Repair.SCALED
    if (declared[::-1] == size).all():
        if not TURNS[orientation][0]:  # turned since labelling, and nothing says which way
            return Repair.MISFIT if len(rows) else Repair.WRONG_SIZE
        rows[:, CORNERS] = _turned(rows[:, CORNERS], size, orientation)
        return Repair.TURNED
    # Boxes that fit both shapes may have been drawn on a stretched copy.
    real, stated = ((rows[:, [X2, Y2]] <= bound + 1).all() for bound in (size, declared))
    return Repair.WRONG_SIZE if real and not (stated and len(rows)) else Repair.MISFIT


def _turned(
    boxes: NDArray[np.float64], size: NDArray[np.int64], orientation: int
) -> NDArray[np.float64]:
    """Boxes (K, 4) on the stored pixels, moved as the decoder moves those pixels."""
    _, *mirrors = TURNS[orientation]
    corners = boxes.reshape(-1, 2, 2)[:, :, ::-1]
    return np.sort(np.where(mirrors, size - corners, corners), axis=1).reshape(-1, 4)
