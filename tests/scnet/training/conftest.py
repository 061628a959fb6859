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


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """A folder with a small vision transformer, as if it had been downloaded."""
    import timm
    from timm.models import save_for_hf

    folder = tmp_path_factory.mktemp("vit")
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return str(folder)
