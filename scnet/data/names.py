"""What a path inside a dataset says: its parts, and the split that it belongs to.

These work on plain strings with forward slashes, because they run several times for each of a
million files.
"""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache
from itertools import takewhile

TRAIN, VAL, TEST = "train", "val", "test"
SPLITS = (TRAIN, VAL, TEST)

_SPLIT_WORDS = {
    **dict.fromkeys(("train", "training", "trainval", "trainset"), TRAIN),
    **dict.fromkeys(("val", "valid", "validation", "validate", "valset", "minival", "eval"), VAL),
    **dict.fromkeys(("test", "testing", "testset"), TEST),
}
_NEUTRAL = re.compile(r"((jpe?g|png)?(images?|imgs?)|labels?|annotations?|ann(ot)?s?|xmls?|txts?)?")
_CLASS_LIST = re.compile(r".*\.(names|labels)|_?(predefined_)?(classes|labels|names)\.txt")
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


def base(name: str) -> str:
    return name.rpartition("/")[2]


def folder_of(name: str) -> str:
    return name.rpartition("/")[0]


def stem(name: str) -> str:
    return base(name).rsplit(".", 1)[0]


def suffix(name: str) -> str:
    """The ending, with its dot, in lower case."""
    _, dot, ending = base(name).rpartition(".")
    return f".{ending.lower()}" if dot else ""


def frame_order(name: str) -> tuple[str, int, str]:
    """A sort key that puts 9.jpg before 10.jpg, and a.jpg before "a copy.jpg"."""
    return folder_of(name), len(base(name)), name


def fold(text: str) -> str:
    """One spelling for names that Windows or macOS treat as the same."""
    return unicodedata.normalize("NFC", text).casefold()


def is_neutral(folder: str) -> bool:
    """Whether a folder's name says what kind of file it holds, and not which images."""
    return bool(_NEUTRAL.fullmatch(folder.lower()))


def is_class_list(name: str) -> bool:
    """Whether a file is named like a list of classes, such as classes.txt or obj.names."""
    return bool(_CLASS_LIST.fullmatch(fold(base(name))))


def shared_start(paths: Sequence[Sequence[str]]) -> int:
    """How many leading parts all of `paths` have in common."""
    columns = zip(*paths, strict=False)
    return sum(1 for _ in takewhile(lambda parts: len(set(parts)) == 1, columns))


@lru_cache(maxsize=4096)
def split_named(path: str, whole: bool = False) -> str | None:
    """The split that `path` names, as in `instances_val2017`. An inner part wins.

    With `whole`, a part counts only if it has no other word.
    """
    for part in reversed(path.split("/")):
        words = [word.lower() for word in _WORD.findall(part)]
        named = [_SPLIT_WORDS[word] for word in words if word in _SPLIT_WORDS]
        if named and (len(words) == 1 or not whole):
            return TRAIN if {TRAIN, VAL} <= set(named) else named[-1]
    return None
