import pytest

from scnet.data.demo import write_demo
from scnet.data.prepare import prepare


def _prepared(factory, kind):
    root = factory.mktemp(kind)
    write_demo(root / "source", kind=kind, train=24, val=12, size=96)
    return prepare(root / "source", root / "prepared")


@pytest.fixture(scope="session")
def shapes(tmp_path_factory):
    return _prepared(tmp_path_factory, "detection")


@pytest.fixture(scope="session")
def class_folders(tmp_path_factory):
    return _prepared(tmp_path_factory, "classification")
