"""The COCO download, against a server on loopback."""

import io
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from scnet.data import download
from scnet.data.download import fetch_coco
from scnet.errors import UserError

TRAIN = "/zips/train2017.zip"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        wanted = self.headers.get("Range")
        server.requests.append((self.path, wanted))
        if self.path not in server.files:
            return self.send_error(404)
        data = server.files[self.path]
        start = int(wanted[6:-1]) if wanted and server.resumes else 0
        if start >= len(data):
            return self.send_error(416)
        self.send_response(206 if start else 200)
        self.send_header("Content-Length", str(len(data) - start))
        self.end_headers()
        end = server.drops.pop(0) if self.path == TRAIN and server.drops else len(data)
        self.wfile.write(data[start:end])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def mirror(source, monkeypatch):
    source.coco("{split}2017", "annotations/instances_{split}2017.json")
    for name in ("d", "not-in-dev"):
        source.image(f"test2017/{name}.jpg")
    categories = [{"id": 1, "name": "cat"}, {"id": 2, "name": "dog"}]
    listed = {"images": [{"id": 466319, "file_name": "d.jpg"}], "categories": categories}
    source.write("annotations/image_info_test-dev2017.json", listed)

    def zipped(pattern):
        data = io.BytesIO()
        with zipfile.ZipFile(data, "w") as archive:
            for path in sorted(source.root.glob(pattern)):
                archive.write(path, path.relative_to(source.root))
        return data.getvalue()

    server = HTTPServer(("127.0.0.1", 0), Handler)
    server.files = {
        f"/zips/{s}2017.zip": zipped(f"{s}2017/*") for s in ("train", "val", "test")
    } | {
        "/annotations/annotations_trainval2017.zip": zipped("annotations/instances*"),
        "/annotations/image_info_test2017.zip": zipped("annotations/image_info*"),
    }
    server.requests, server.drops, server.resumes = [], [], True
    server.url = f"http://127.0.0.1:{server.server_port}"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(download, "RETRY_SECONDS", (0, 0))
    monkeypatch.setattr(download, "OFFICIAL", f"{server.url}/official")  # never the real one
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield server
    server.shutdown()
    thread.join()
    server.server_close()


def ranges(mirror):
    return [wanted for path, wanted in mirror.requests if path == TRAIN]


@pytest.mark.parametrize("resumes", [True, False])
def test_dropped_connections_are_resumed(source, mirror, tmp_path, resumes):
    mirror.drops, mirror.resumes = [500, 1000, 1500], resumes
    folder = fetch_coco(tmp_path / "coco", mirror.url)
    assert ranges(mirror) == [None, "bytes=500-", "bytes=1000-", "bytes=1500-"]
    assert {p.name for p in folder.iterdir()} == {"annotations", "train2017", "val2017", "test2017"}
    prepared = source.prepare(folder)
    assert prepared.scene == source.SCENE | {"test": {"d": []}}
    test = prepared.dataset.split("test")
    assert (test.labelled, test.image_ids.tolist()) == (False, [466319])


def test_a_later_run_goes_on_where_one_gave_up(mirror, tmp_path):
    mirror.drops = [700] * 3
    with pytest.raises(UserError, match="Run again to resume"):
        fetch_coco(tmp_path / "coco", mirror.url)
    mirror.requests.clear()
    fetch_coco(tmp_path / "coco", mirror.url)
    assert mirror.requests[0] == (TRAIN, "bytes=700-")


def test_a_damaged_download_is_not_used(mirror, tmp_path):
    good = mirror.files[TRAIN]
    mirror.files[TRAIN] = good[:900] + bytes(10) + good[910:]
    with pytest.raises(UserError, match=r"damaged.*download it afresh"):
        fetch_coco(tmp_path / "coco", mirror.url)
    assert not (tmp_path / "coco/train2017").exists()
    mirror.files[TRAIN] = good
    assert (fetch_coco(tmp_path / "coco", mirror.url) / "train2017/a.jpg").exists()


def test_the_official_files_must_match_their_checksums(mirror, tmp_path):
    mirror.files = {f"/official{path}": data for path, data in mirror.files.items()}
    with pytest.raises(UserError, match="checksum"):
        fetch_coco(tmp_path / "coco")


def test_an_existing_copy_is_used_where_it_lies(source, mirror):
    before = source.snapshot()
    assert fetch_coco(source.root, mirror.url) == source.root
    assert (mirror.requests, source.snapshot()) == ([], before)


def test_the_users_own_zip_is_used_and_kept(source, mirror, tmp_path):
    own = source.write(tmp_path / "coco/train2017.zip", mirror.files[TRAIN])
    assert (fetch_coco(own.parent, mirror.url) / "train2017/a.jpg").exists()
    assert own.exists() and not ranges(mirror)


def test_a_mirror_may_lack_the_test_split_only(source, mirror, tmp_path):
    del mirror.files["/zips/test2017.zip"]
    assert source.prepare(fetch_coco(tmp_path / "coco", mirror.url)).scene == source.SCENE
    del mirror.files[TRAIN]
    with pytest.raises(UserError, match="answered 404"):
        fetch_coco(tmp_path / "other", mirror.url)


def test_a_mirror_must_be_a_web_address(tmp_path):
    with pytest.raises(UserError, match="must be an http"):
        fetch_coco(tmp_path / "coco", tmp_path.as_uri())
