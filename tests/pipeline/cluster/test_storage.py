from threading import Thread
from types import SimpleNamespace

import pytest
from moto.server import create_backend_app
from s3fs import S3FileSystem
from werkzeug import Response
from werkzeug.serving import make_server

from pipeline.cluster.checks import check_writable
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
    copy = sent.cached("copy")
    sent.remove()
    assert not sent.is_whole()
    assert sent.cached("copy") == copy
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


def test_a_download_that_broke_off_goes_on_with_the_files_that_it_lacks(sent):
    (sent / ".index.json").write_json(["shards/0.bin", "shards/1.bin"])
    with pytest.raises(FileNotFoundError):
        sent.cached("copy")
    (sent / "shards/0.bin").remove()  # to fetch it again would now fail
    (sent / "shards/1.bin").write(b"more")
    assert sorted(path.read_bytes() for path in sent.cached("copy").rglob("*.bin")) == [
        b"more",
        b"pixels",
    ]


@pytest.fixture
def bucket(monkeypatch):
    """An S3 server. Once `may_delete` is false it refuses as S3 does, with status 200."""
    moto, bucket = create_backend_app("s3"), SimpleNamespace(may_delete=True)
    refusal = "<DeleteResult><Error><Key>a</Key><Code>AccessDenied</Code></Error></DeleteResult>"

    def serve(request, respond):
        refused = request["QUERY_STRING"].startswith("delete") and not bucket.may_delete
        return (Response(refusal) if refused else moto)(request, respond)

    server = make_server("127.0.0.1", 0, serve, threaded=True)
    Thread(target=server.serve_forever).start()
    monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{server.port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_EC2_METADATA_DISABLED"):
        monkeypatch.setenv(name, "true")
    try:
        S3FileSystem(skip_instance_cache=True).mkdir("bucket")
        yield bucket
    finally:
        S3FileSystem.clear_instance_cache()
        server.shutdown()


@pytest.mark.slow
def test_the_check_finds_that_it_may_not_delete(bucket):
    check_writable(store := StoragePath("s3://bucket/state"))
    bucket.may_delete = False
    with pytest.raises(UserError, match=r"Cannot delete.*s3:DeleteObject"):
        check_writable(store)
