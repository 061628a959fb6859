"""A model's files in memory, so that Ray can send them to a node that cannot see the folder."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

ModelFiles = dict[str, bytes]


def pack(model: Path) -> ModelFiles:
    return {path.name: path.read_bytes() for path in model.glob("model.*")}


@contextmanager
def unpacked(files: ModelFiles) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="scnet-") as folder:
        for name, content in files.items():
            Path(folder, name).write_bytes(content)
        yield Path(folder)
