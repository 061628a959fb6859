"""Archives, links and the stated limits."""

import io
import shutil
import struct
import tarfile
import zipfile
import zlib

import pytest

from scnet.data import limits
from scnet.errors import UserError


def zipped(files, method=zipfile.ZIP_DEFLATED):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return data.getvalue()


def files_of(source):
    paths = (path for path in source.root.rglob("*") if path.is_file())
    return {str(path.relative_to(source.root)): path.read_bytes() for path in paths}


@pytest.mark.parametrize(
    "member", ["../x.jpg", "a/../../x.jpg", "/x.jpg", "..\\x.jpg", "C:\\x.jpg"]
)
def test_a_member_that_leads_outside_is_refused(source, tmp_path, member):
    with pytest.raises(UserError, match="leads outside"):
        source.prepare(source.write("set.zip", zipped({member: b"x"})))
    assert list(tmp_path.iterdir()) == [source.root]


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE])
def test_a_link_in_an_archive_is_refused(source, tmp_path, kind):
    info = tarfile.TarInfo("a.jpg")
    info.type, info.linkname = kind, "../private.jpg"
    with tarfile.open(tmp_path / "set.tar", "w") as archive:
        archive.addfile(info)
    with pytest.raises(UserError, match="link or a special file"):
        source.prepare(tmp_path / "set.tar")


def test_linked_folders_are_followed_but_not_files_outside(source, tmp_path):
    source.yolo()
    (source.root / "images").rename(tmp_path / "big disk")
    (source.root / "images").symlink_to(tmp_path / "big disk")
    (source.root / "labels/loop").symlink_to(tmp_path)
    assert source.prepare().scene == source.SCENE
    (tmp_path / "private.jpg").write_bytes(source.picture("private"))
    (source.root / "images/train/x.jpg").symlink_to(tmp_path / "private.jpg")
    with pytest.raises(UserError, match="link to a file outside"):
        source.prepare()


@pytest.mark.parametrize("format", ["zip", "tar", "gztar"])
def test_a_truncated_archive_is_named(source, tmp_path, format):
    path = tmp_path / shutil.make_archive(tmp_path / "set", format, source.yolo().root)
    data = path.read_bytes()
    path.write_bytes(data[: data.find(source.picture("b")) + 100 if format == "tar" else 3000])
    with pytest.raises(UserError, match="damaged or incomplete"):
        source.prepare(path)


def test_accents_survive_a_zip_with_no_utf8_flag(source):
    source.coco().replace("val/labels.json", "c.jpg", "é.jpg")
    files = files_of(source)
    files["val/@@.jpg"] = files.pop("val/c.jpg")
    data = zipped(files, zipfile.ZIP_STORED).replace(b"val/@@.jpg", "val/é.jpg".encode())
    assert list(source.prepare(source.write("set.zip", data)).scene["val"]) == ["é"]


def test_archives_nest_up_to_the_limit(source):
    data = zipped(files_of(source.yolo()))
    for _ in range(limits.ARCHIVE_NESTING - 1):
        data = zipped({"inner.zip": data})
    assert source.prepare(source.write("set.zip", data)).scene == source.SCENE
    with pytest.raises(UserError, match="nested deeper than the limit"):
        source.prepare(source.write("set.zip", zipped({"inner.zip": data})))


def test_folders_nested_past_the_limit(source):
    deep = "d/" * (limits.FOLDER_DEPTH + 1) + "a.jpg"
    for path in (source.write("set.zip", zipped({deep: b""})), source.image(deep) and source.root):
        with pytest.raises(UserError, match="nested deeper than the limit"):
            source.prepare(path)


def test_expansion_past_the_limit(source, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_ALLOWANCE", 1 << 20)
    inner = zipped({"a.txt": bytes(600_000)})  # within the allowance alone, but not twice
    with pytest.raises(UserError, match="unpacks to more than the limit"):
        source.prepare(source.write("set.zip", zipped({"1.zip": inner, "2.zip": inner})))


def test_members_past_the_limit(source, monkeypatch):
    monkeypatch.setattr(limits, "ARCHIVE_MEMBERS", 2)
    with pytest.raises(UserError, match="more than the limit of 2 files"):
        source.prepare(source.write("set.zip", zipped(dict.fromkeys("abc", b""))))


@pytest.mark.filterwarnings("ignore::PIL.Image.DecompressionBombWarning")
@pytest.mark.parametrize("side", [12_700, 60_000])
def test_pixels_past_the_limit_are_refused_from_the_header(source, side):
    png = source.picture(0, format="PNG")
    header = b"IHDR" + struct.pack(">II", side, side) + png[24:29]
    huge = png[:12] + header + struct.pack(">I", zlib.crc32(header)) + png[33:]
    source.yolo().write("images/val/c.jpg", huge)
    with pytest.raises(UserError, match=r"c\.jpg: .* limit of 160,000,000 pixels"):
        source.prepare()


@pytest.mark.parametrize("layout", ["coco", "yolo", "voc"])
def test_boxes_up_to_the_limit_and_past_it(source, monkeypatch, layout):
    getattr(source, layout)()
    monkeypatch.setattr(limits, "BOXES_PER_IMAGE", 2)
    assert source.prepare().scene == source.SCENE
    monkeypatch.setattr(limits, "BOXES_PER_IMAGE", 1)
    with pytest.raises(UserError, match="more than the limit of 1 boxes"):
        source.prepare()


@pytest.mark.parametrize(
    ("name", "limit"),
    [("labels/val/c.txt", limits.LABEL_FILE_BYTES), ("images/val/c.jpg", limits.IMAGE_BYTES)],
)
def test_files_past_the_limit_are_not_read(source, name, limit):
    with (source.yolo().root / name).open("r+b") as file:
        file.truncate(limit + 1)  # sparse
    with pytest.raises(UserError, match=f"{name} is larger than the limit"):
        source.prepare()
