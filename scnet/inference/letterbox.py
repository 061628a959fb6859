"""The names that the pipeline's report still imports from here."""

from scnet.data.letterbox import fitted, resize, size_of

__all__ = ["fitted", "resize", "size_of"]
