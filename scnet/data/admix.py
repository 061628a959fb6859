"""Admix (section 3.4): five images in one sample."""

from numpy.random import Generator

Rectangle = tuple[int, int, int, int]  # x, y, width, height


def pinwheel(side: int, rng: Generator, grid: int = 1) -> list[Rectangle]:
    """Four rectangles around a fifth, which comes first. They tile the square exactly."""
    cuts = rng.uniform((0.2, 0.2, 0.6, 0.6), (0.4, 0.4, 0.8, 0.8)).tolist()
    left, top, right, bottom = (grid * round(side * at / grid) for at in cuts)
    right, bottom = max(right, left + grid), max(bottom, top + grid)
    return [
        (left, top, right - left, bottom - top),
        (0, 0, right, top),
        (right, 0, side - right, bottom),
        (left, bottom, side - left, side - bottom),
        (0, top, left, side - top),
    ]
