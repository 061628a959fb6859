import pickle
from dataclasses import replace

import cv2
import numpy as np
import pytest

from scnet.config.run_config import RunConfig
from scnet.config.start import pretrained_start, starting_from
from scnet.data import tiled_split
from scnet.data.augment import Augmentation, LabelledImage, draw_sample
from scnet.data.prepare import prepare
from scnet.data.tiled_split import TiledSplit
from scnet.errors import UserError
from scnet.evaluation.evaluate import evaluate
from scnet.files import write_json
from scnet.inference.detector import load
from scnet.model.card import read_card
from scnet.model.spec import named
from scnet.settings import key_fields
from scnet.training.defaults import decide_augmentation, run_size_of
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train


def squares(root, sizes, sides, count=8):
    """Dark images with `count` red squares of `sides[0]` px, and a green one of any `sides[1]`."""
    rng = np.random.default_rng(0)
    for name, own in (("train", sizes), ("val", sizes[:1])):
        for kind in ("images", "labels"):
            (root / "source" / kind / name).mkdir(parents=True)
        for number, size in enumerate(own):
            image, rows = np.full((*size[::-1], 3), rng.integers(60), np.uint8), []
            for label in [1] * (len(sides) - 1) + [0] * count:
                side = sides[label]
                x, y = rng.integers(np.subtract(size, side))
                image[y : y + side, x : x + side, 2 - label] = 255
                rows.append([label, *np.divide([x + side / 2, y + side / 2, side, side], size * 2)])
            cv2.imwrite(str(root / f"source/images/{name}/{number}.jpg"), image)
            np.savetxt(root / f"source/labels/{name}/{number}.txt", rows, fmt="%.8g")
    names = ["red", "green"][: len(sides)]
    write_json(
        root / "source/data.yaml", {"train": "images/train", "val": "images/val", "names": names}
    )
    return prepare(root / "source", root / "prepared")


@pytest.fixture(scope="module")
def specks(tmp_path_factory):
    sizes = [(1400, 1000), (1000, 1400), (3000, 250), (300, 200), (2000, 2000)]
    return squares(tmp_path_factory.mktemp("specks"), sizes, [16])


@pytest.mark.parametrize(("images", "size"), [(20, 416), (1, 256)])
def test_a_rare_small_class_raises_the_size_unless_it_is_a_stray_box(tmp_path, images, size):
    dataset = squares(tmp_path, [(640, 480)] * images, [100, 40])
    assert run_size_of(Recipe(object_size=25), dataset).size == 256
    assert run_size_of(Recipe(object_size=25, size_by_class=True), dataset).size == size


@pytest.mark.parametrize(("size", "window"), [(640, 0.5), (320, 0.7), (128, 1)])
def test_a_chosen_window_is_at_least_224_px(tmp_path, size, window):
    dataset = squares(tmp_path, [(640, 480)], [40])
    assert decide_augmentation(Recipe(size=size, window=None, flip=True), dataset).window == window


def test_only_small_objects_in_large_images_are_tiled(specks, shapes, tmp_path):
    size = run_size_of(Recipe(object_size=25), specks)
    assert (size.tiles, size.size) == ((400,), 416)  # 16 px is not enlarged further
    assert run_size_of(Recipe(size=256), specks).tiles == (400,)
    assert not run_size_of(Recipe(size=2048), specks).tiles  # they can be seen at that size
    assert not run_size_of(Recipe(tiles=()), specks).tiles
    photographs = squares(tmp_path / "a", [(3000, 2000)], [60])
    thumbnails = squares(tmp_path / "b", [(640, 480)], [6])
    for ordinary in (shapes, photographs, thumbnails):
        assert run_size_of(Recipe(), ordinary).images == len(ordinary.split("train"))
        assert "tiles" not in key_fields(decide_augmentation(Recipe(), ordinary))
    with pytest.raises(UserError, match="tiles must be rising"):
        Recipe(tiles=(800, 400))


def test_tiles_show_every_object_where_their_labels_say(specks):
    split = specks.split("train")
    tiles, whole = TiledSplit(split, (400,)), set()
    for index, (image, _, left, top, _, _) in enumerate(tiles.places):
        pixels, (boxes, _, ignored) = tiles.image(index), tiles.objects(index)
        assert max(pixels.shape) == 400 and pixels.shape[1::-1] == tuple(tiles.sizes[index])
        drawn = np.zeros(pixels.shape[:2], bool)
        for x1, y1, x2, y2 in boxes.round().astype(int):
            drawn[y1:y2, x1:x2] = True
            if x2 - x1 == y2 - y1 == 16:
                whole.add((image, left + x1, top + y1))
        assert ((pixels[..., 0] > 145) != drawn).sum() <= 0.1 * drawn.sum()
        assert (ignored == ((boxes[:, 2:] - boxes[:, :2]).prod(axis=1) < 0.3 * 16**2)).all()
    assert len(whole) == len(split.boxes)
    empty = sum(not len(tiles.objects(index).boxes) for index in range(len(tiles)))
    assert 0.1 < empty / len(tiles) < 0.3


def test_an_image_is_decoded_once_and_its_tiles_never_depend_on_the_cache(
    specks, tmp_path, monkeypatch
):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    split, decoded = specks.split("train"), []
    read, tiles = split.image, TiledSplit(split, (800,))
    split.image = lambda index, longest: decoded.append(index) or read(index, longest)
    first = [tiles.image(index) for index in range(len(tiles))]
    assert decoded == list(range(len(split)))
    damaged = next(tmp_path.rglob("*.jpg"))
    damaged.write_bytes(damaged.read_bytes()[:900])
    sent = pickle.loads(pickle.dumps(tiles))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "full"))
    monkeypatch.setattr(tiled_split, "DISK_LIMIT", 0)
    for other in (sent, TiledSplit(split, (800,))):
        for index, expected in enumerate(first):
            np.testing.assert_array_equal(other.image(index), expected)
    assert not list((tmp_path / "full").rglob("*.jpg"))


def test_most_crops_of_a_tile_hold_its_rare_object_whole():
    rng, canvas = np.random.default_rng(0), np.empty((96, 96, 3), np.uint8)
    rows = np.array([[300, 20, 340, 60, 0, 0]], np.float32)
    source = LabelledImage(np.zeros((400, 400, 3), np.uint8), rows, aimed=True)
    drawn = [draw_sample(canvas, [source], 1, Augmentation(crop=True), rng)[0] for _ in range(200)]
    boxes = np.concatenate(drawn)[:, :4]
    whole = boxes[(boxes[:, 2:] - boxes[:, :2] == 40).all(axis=1)]
    assert 130 < len(whole) < 170
    assert whole.min() < 3 and whole.max() > 93  # it may lie anywhere in the crop


def test_long_objects_get_a_coarser_level(tmp_path):
    dataset = squares(tmp_path, [(2400, 1800)] * 3, [16, 900])
    sides = run_size_of(Recipe(), dataset).tiles
    assert sides == (400, 1600)
    tiles, learnt = TiledSplit(dataset.split("train"), sides), set()
    for index, level in enumerate(tiles.places[:, 1]):
        _, labels, ignored = tiles.objects(index)
        learnt |= {(level, label) for label in labels[~ignored]}
    assert learnt == {(0, 0), (1, 1)}


def test_training_finds_the_specks_and_hands_its_tiles_on(specks, tmp_path):
    config = RunConfig("sc-nano").then({"epochs": 12, "batch": 8, "validations": 1}, "")
    config = starting_from(config, start := pretrained_start(config))
    metrics = train(
        Run(specks.path, config.spec, config.recipe, start), tmp_path / "a", tmp_path / "s"
    )
    assert metrics["ap50"] > 0.7
    assert (card := read_card(tmp_path / "a")).tiles == (400,) and card.image_size == (1400, 1000)
    assert evaluate(load(tmp_path / "a"), specks).metrics["ap"] == pytest.approx(metrics["ap"])
    assert starting_from(RunConfig("sc-nano"), tmp_path / "a").recipe.tiles == (400,)


def test_an_encoder_and_extra_data_train_on_tiles(specks, tiny_vit, tmp_path):
    spec = replace(named("sc-dino"), encoder=tiny_vit)
    extra = squares(tmp_path, [(1200, 900)], [16])
    recipe = Recipe(size=96, epochs=0.3, batch=4, validations=1)
    train(Run(specks.path, spec, recipe, extra=(extra.path,)), tmp_path / "a", tmp_path / "s")
    found = load(tmp_path / "a")(specks.split("val").data(0), 0)
    assert (found.boxes[:, :2] > (1000, 600)).all(axis=1).any()
    assert (found.boxes[:, 2:] <= (1400, 1000)).all()
