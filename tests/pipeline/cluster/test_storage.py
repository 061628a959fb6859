import pytest

from pipeline.cluster.storage import StoragePath
from pipeline.config.params import Cluster
from scnet.errors import UserError


@pytest.fixture
def sent(tmp_path):
    (tmp_path / "folder/shards").mkdir(parents=True)
    (tmp_path / "folder/shards/0.bin").write_bytes(b"pixels")
    store = StoragePath(str(tmp_path / "a [mount]")) / "copy"
    assert not store.is_whole()
    store.send(tmp_path / "folder")
    return store


def test_a_node_keeps_its_copy_when_the_store_is_gone(sent):
    copy = sent.cached()
    sent.remove()
    assert not sent.is_whole()
    assert sent.cached() == copy
    assert (copy / "shards/0.bin").read_bytes() == b"pixels"


def test_a_store_cannot_write_outside_the_folder_that_is_fetched(sent, tmp_path):
    (sent / ".index.json").write_json(["../escaped"])
    with pytest.raises(UserError, match="outside itself"):
        sent.fetch(tmp_path / "out")


@pytest.mark.parametrize("storage", ["s3://key:secret@bucket", "s3://b/p?key=secret", "secret"])
def test_a_storage_setting_with_credentials_is_refused_and_not_repeated(storage):
    with pytest.raises(UserError, match="absolute path or s3") as refusal:
        Cluster(storage=storage)
    assert "secret" not in str(refusal.value)
