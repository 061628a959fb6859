"""Admix (section 3.4): five images in one sample."""

from numpy.random import Generator

Rectangle = tuple[int, int, int, int]  # x, y, width, height


def pinwheel(side: int, rng: Generator) -> list[Rectangle]:
    """Four rectangles around a fifth, which comes first. They tile the square exactly."""
    left, top, right, bottom = (
        round(side * at) for at in rng.uniform((0.2, 0.2, 0.6, 0.6), (0.4, 0.4, 0.8, 0.8)).tolist()
    )
    return [
        (left, top, right - left, bottom - top),
        (0, 0, right, top),
        (right, 0, side - right, bottom),
        (left, bottom, side - left, side - bottom),
        (0, top, left, side - top),
    ]
