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
