"""`dvc exp run --temp` and `--queue` run in a temporary copy of a project's files in git.

DVC deletes that copy afterwards, so runs, models and checkpoints go to the project itself.
"""

import os
from pathlib import Path

from pipeline.platforms import make_link


def home_of(root: Path) -> Path:
    """The project that `root` is a temporary copy of, or else `root` itself."""
    root = root.resolve()
    home = Path(os.environ.get("DVC_ROOT", root)).resolve()  # DVC sets it for every stage
    return home if root.is_relative_to(home / ".dvc" / "tmp") else root


def link_from_home(root: Path, path: Path) -> None:
    """Give a temporary copy a link to the project's `path`, if git did not bring it along."""
    home, link = home_of(root), Path(os.path.normpath(root / path))
    if (home / path).exists() and not link.exists() and link.is_relative_to(home / ".dvc" / "tmp"):
        link.parent.mkdir(parents=True, exist_ok=True)
        # Relative, since the link for a path such as ../images outlives the copy.
        make_link(link, Path(os.path.relpath(home / path, link.parent)))
