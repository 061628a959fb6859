import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def datasets():
    """The folder of real public datasets."""
    if not os.environ.get("SCNET_DATASETS"):
        pytest.skip("SCNET_DATASETS is not set")
    return Path(os.environ["SCNET_DATASETS"]).resolve()


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps prepared test data out of the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def tiny_vit(tmp_path_factory):
    """A folder with a small vision transformer, as if it had been downloaded."""
    import timm
    from timm.models import save_for_hf

    folder = tmp_path_factory.mktemp("vit")
    save_for_hf(timm.create_model("test_vit"), folder, safe_serialization=True)
    return str(folder)


@pytest.fixture
def cores():
    """Sets PyTorch's thread count for one test."""
    import torch

    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)
