"""Tell a dataset's layout from its files alone."""

from scnet.data.listing import Listing
from scnet.data.names import suffix
from scnet.data.readers import coco, cvat, folders, labelme, voc, yolo
from scnet.data.tree import Tree
from scnet.errors import UserError, suggest

# Each reader has `label_files(tree)`, which is empty unless the layout fits, and
# `read(tree, label_files)`.
_DETECTION = {"coco": coco, "yolo": yolo, "voc": voc, "cvat": cvat, "labelme": labelme}
READERS = {**_DETECTION, "folders": folders}


def check_layout(layout: str | None) -> None:
    if layout is not None and layout not in READERS:
        raise UserError(f"There is no layout {layout!r}. {suggest(layout, READERS)}")


def read_source(tree: Tree, layout: str | None = None) -> tuple[str, Listing]:
    """Read `tree` in the given layout, or in the only one that fits. Returns which, too."""
    if not tree.images:
        raise UserError(f"{tree.root} holds no images. Name the folder with labels and images.")
    if tree.chosen and not layout:
        layout = "coco" if suffix(tree.chosen) == ".json" else "yolo"
    fitting = _fitting(tree, [layout] if layout else list(_DETECTION))
    if not fitting and not layout:
        fitting = _fitting(tree, ["folders"])
    if not fitting:
        wanted = f"the {layout} layout" if layout else f"a known layout ({', '.join(READERS)})"
        raise UserError(f"{tree.root} holds images, but no labels in {wanted}.")
    if len(fitting) > 1:
        found = " and ".join(f"{name} ({files[0]})" for name, files in fitting.items())
        raise UserError(
            f"{tree.root} fits more than one layout: {found}. "
            f"Choose with `scnet prepare --layout {'|'.join(fitting)}`."
        )
    ((layout, files),) = fitting.items()
    return layout, READERS[layout].read(tree, files)


def _fitting(tree: Tree, layouts: list[str]) -> dict[str, list[str]]:
    return {name: files for name in layouts if (files := READERS[name].label_files(tree))}
