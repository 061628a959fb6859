"""A made validation split: stable as data grows, and with near copies on one side."""

import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest

from scnet.data.near_copies import Groups, group_near_copies
from scnet.data.prepare import open_dataset

STORED = Path(__file__).parents[2] / "stored"


def scene(seed):
    coarse = np.random.default_rng(seed).integers(0, 255, (6, 8, 3), np.uint8)
    return cv2.resize(coarse, (128, 96), interpolation=cv2.INTER_CUBIC)


def add(source, name, pixels, label=0, quality=90):
    data = cv2.imencode(".jpg", pixels, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
    source.write(f"images/{name}.jpg", data.tobytes())
    source.write(f"labels/{name}.txt", f"{label} 0.5 0.5 0.2 0.2")


def with_object(background, x, y):
    return cv2.rectangle(background.copy(), (x, y), (x + 10, y + 10), (255, 255, 255), -1)


def sides(source, remember=False):
    """The names in training and in validation."""
    prepared = source.prepare()
    if not remember:
        shutil.rmtree(prepared.dataset.path)
    return set(prepared.scene["train"]), set(prepared.scene["val"])


@pytest.mark.parametrize("seed", range(4))
def test_adding_images_never_moves_a_training_image_into_validation(source, seed):
    rng, trained, scenes = np.random.default_rng(seed), set(), {}
    for _ in range(5):
        for number in rng.integers(10**9, size=rng.integers(6, 15)).tolist():
            scenes[number] = scene(number)
            add(source, number, scenes[number], label=len(scenes) % 2)
        for number in rng.choice(list(scenes), 2).tolist():
            add(source, f"{number} copy", scenes[number], quality=40)
        train, val = sides(source)
        assert not trained & val
        trained |= train


def test_an_image_keeps_its_side_when_others_are_removed(source):
    for number in range(100):
        add(source, number, scene(number))
    train, val = sides(source)
    assert 10 <= len(val) <= 30
    gone = {str(number) for number in range(0, 100, 3)}
    for path in [path for path in source.root.glob("*/*") if path.stem in gone]:
        path.unlink()
    assert sides(source) == (train - gone, val - gone)


@pytest.mark.parametrize("seed", range(3))
def test_preparing_again_remembers_rare_classes_and_copies_with_any_name(source, seed):
    rng, trained = np.random.default_rng(seed), set()
    for _ in range(6):
        for number in rng.integers(30, size=8).tolist():
            add(source, rng.integers(10**9), scene(number), number % 9, int(rng.integers(50, 95)))
        for number in (100, 101):
            add(source, number, scene(number))
        dataset = open_dataset(source.root)
        assert not trained & set(dataset.split("val").identities.tolist())
        trained |= set(dataset.split("train").identities.tolist())


def test_every_class_stays_in_training(source):
    for number in range(60):
        add(source, number, scene(number), label=min(number, 20))
    summary = source.prepare().summary
    assert summary["splits"]["train"]["missing_classes"] == []
    assert len(summary["splits"]["val"]["missing_classes"]) == 20


@pytest.mark.parametrize(
    "frame",
    [
        lambda still, at: np.roll(still, at, axis=1),
        lambda still, at: with_object(still, 10 * at, 40),
        lambda still, at: cv2.resize(still, (128 - 8 * at, 96 - 6 * at)),
        lambda still, at: cv2.convertScaleAbs(still, alpha=1 - at / 12, beta=3 * at),
    ],
    ids=["panning", "moving object", "resized", "exposure"],
)
def test_near_copies_stay_on_one_side_whatever_their_names(source, frame):
    names = np.random.default_rng(0).permutation(96).reshape(12, 8)
    for clip, at in np.ndindex(12, 8):
        add(source, names[clip, at], frame(scene(clip), at), quality=90 - 7 * at)
    _, val = sides(source)
    assert {len(val & set(map(str, clip))) for clip in names} == {0, 8}


def test_roboflows_augmented_copies_stay_on_one_side(source):
    for original, copy in np.ndindex(10, 3):
        add(source, f"{original}_jpg.rf.{copy}", scene([original, copy]))
    train, val = ({name[0] for name in side} for side in sides(source))
    assert not train & val


def test_a_fixed_camera_gets_a_split_with_its_copies_together(source):
    places = np.random.default_rng(0).integers(0, (118, 86), (60, 2)).tolist()
    for number, place in enumerate(places):
        add(source, f"{number}", with_object(scene(0), *place))
        add(source, f"{number}b", with_object(scene(0), *place), quality=70)
    _, val = sides(source)
    assert 6 <= len(val) <= 48
    assert all((f"{number}" in val) == (f"{number}b" in val) for number in range(60))


def test_unbroken_footage_is_split_in_runs_of_frames(source):
    panorama = np.hstack([scene(0), scene(1)])
    for number in range(100):
        add(source, f"frame{number}", panorama[:, number : number + 128])
    _, val = sides(source)
    held_out = np.array([f"frame{number}" in val for number in range(100)]).reshape(10, 10)
    assert set(held_out.sum(axis=1)) == {0, 10}


def test_near_copies_across_the_users_own_splits_are_counted_and_kept(source, capsys):
    for number in range(8):
        add(source, f"train/{number}", scene(number))
    add(source, "val/recompressed", scene(0), quality=30)
    add(source, "val/fresh", scene(20))
    add(source, "test/smaller", cv2.resize(scene(20), (64, 48)))
    prepared = source.prepare()
    assert prepared.summary["near_copies_across_splits"] == 2
    assert [tuple(entry.values()) for entry in prepared.summary["near_copies"]] == [
        ("images/val/recompressed.jpg", "val", "images/train/0.jpg"),
        ("images/test/smaller.jpg", "test", "images/val/fresh.jpg"),
    ]
    assert len(prepared.images) == 11
    assert "2 validation or test images are near copies" in capsys.readouterr().err


def test_copies_are_found_in_a_set_too_large_to_compare_all_pairs():
    rng = np.random.default_rng(0)
    originals = rng.integers(8, 247, (6000, 8, 8, 3))
    thumbnails = np.concatenate([originals, originals + rng.integers(-4, 5, originals.shape)])
    first, second = group_near_copies(thumbnails.astype(np.uint8)).reshape(2, -1)
    assert len(set(first)) == 6000
    assert (first == second).mean() > 0.999


def test_groups_are_the_connected_components():
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    edges, groups = np.random.default_rng(0).integers(500, size=(2, 400)), Groups(500)
    for part in np.split(edges, 8, axis=1):
        groups.join(*part)
    expected = connected_components(coo_array((np.ones(400), edges), (500, 500)), directed=False)[1]
    assert np.unique(groups.labels(), return_inverse=True)[1].tolist() == expected.tolist()


def test_identities_are_computed_for_prepared_data_that_lacks_them(source):
    old = open_dataset(STORED / "v1/prepared").split("train")
    for index in range(len(old)):
        source.write(f"images/val/{index:03d}.jpg", old.data(index))
        source.write(f"labels/val/{index:03d}.txt", "0 0.5 0.5 0.2 0.2")
    new = source.prepare().dataset.split("val")
    assert old.identities.tolist() == new.identities.tolist()
    assert len(set(old.identities.tolist())) == len(old)
