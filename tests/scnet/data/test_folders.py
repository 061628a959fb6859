"""Classification sets, and ImageNet in each of its forms."""

import io
import shutil
import tarfile

import numpy as np
import pytest
from scipy.io import savemat

from scnet.errors import UserError

FISH, DOG = "n01440764", "n02102040"
TRAIN = {f"{FISH}_1": FISH, f"{FISH}_2": FISH, f"{DOG}_1": DOG}
VAL = {"ILSVRC2012_val_00000001": DOG, "ILSVRC2012_val_00000002": FISH}
FIRST, SECOND = VAL


def write_classes(source, folder, images):
    for stem, name in images.items():
        source.image(f"{folder}/{name}/{stem}.JPEG")


def write_flat(source):
    write_classes(source, "train", TRAIN)
    for stem in VAL:
        source.image(f"val/{stem}.JPEG")


def tar(files, mode="w"):
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode=mode) as archive:
        for name, content in files.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            archive.addfile(info, io.BytesIO(content))
    return data.getvalue()


def test_class_folders(source):
    write_classes(source, "train", TRAIN)
    write_classes(source, "val", VAL)
    prepared = source.prepare()
    assert prepared.dataset.kind == "classification"
    assert prepared.scene == {"train": TRAIN, "val": VAL}


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("LOC_val_solution.csv", f"ImageId,PredictionString\n{SECOND},{FISH} 1 2 3 4\n{FIRST},{DOG} 1 2 3 4"),  # noqa: E501
        ("val.txt", f"{FIRST}.JPEG 1\n{SECOND}.JPEG 0\n"),
        ("val/val_annotations.txt", f"{FIRST}.JPEG\t{DOG}\t0\n{SECOND}.JPEG\t{FISH}\t0\n"),
        ("imagenet_2012_validation_synset_labels.txt", f"{DOG}\n{FISH}\nn09999999\n"),
    ],
)  # fmt: skip
def test_flat_val_with_a_label_file(source, name, text):
    write_flat(source)
    source.write(name, text)
    assert source.prepare().scene == {"train": TRAIN, "val": VAL}


def test_flat_val_with_no_label_file_is_an_error(source):
    write_flat(source)
    with pytest.raises(UserError, match="no label file gives their classes"):
        source.prepare()
    source.write("ILSVRC2012_validation_ground_truth.txt", "1\n2\n")
    with pytest.raises(UserError, match=r"meta\.mat"):
        source.prepare()


@pytest.mark.parametrize("unpacked_once", [False, True])
def test_the_official_tar_files(source, unpacked_once):
    def images(stems):
        return {f"{stem}.JPEG": source.picture(stem) for stem in stems}

    classes = {f"{n}.tar": tar(images(s for s in TRAIN if TRAIN[s] == n)) for n in (FISH, DOG)}
    train = source.write("ILSVRC2012_img_train.tar", tar(classes))
    source.write("ILSVRC2012_img_val.tar", tar(images(VAL)))
    table = io.BytesIO()  # the devkit's numbers are not in WordNet order
    synsets = np.array([(1, DOG), (2, FISH)], [("ILSVRC2012_ID", object), ("WNID", object)])
    savemat(table, {"synsets": synsets})
    devkit = {
        "ILSVRC2012_devkit_t12/data/meta.mat": table.getvalue(),
        "ILSVRC2012_devkit_t12/data/ILSVRC2012_validation_ground_truth.txt": b"1\n2\n",
    }
    source.write("ILSVRC2012_devkit_t12.tar.gz", tar(devkit, "w:gz"))
    if unpacked_once:
        shutil.unpack_archive(train, source.root / "train", filter="data")
        train.unlink()
    prepared = source.prepare()
    assert prepared.scene == {"train": TRAIN, "val": VAL}
    assert prepared.dataset.split("val").data(1) == source.picture(SECOND)


def test_a_class_called_train_is_no_split(source):
    images = {f"{name}{i}": name for name in ("bus", "train") for i in range(5)}
    write_classes(source, ".", images)
    prepared = source.prepare()
    assert prepared.images == images
    assert sorted(prepared.scene["val"].values()) == ["bus", "train"]
