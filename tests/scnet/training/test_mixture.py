import pytest

from scnet.data.augment import Augmentation
from scnet.data.cache import ImageCache
from scnet.data.loader import BatchPlan, DetectionBatches
from scnet.data.mixture import MixedBatches, match_classes
from scnet.data.prepare import open_dataset
from scnet.data.readers.layouts import IMAGES
from scnet.errors import UserError
from scnet.model.spec import MODELS
from scnet.training.recipe import Recipe
from scnet.training.run import Run, train


def test_classes_match_across_spellings_and_an_exact_name_wins():
    model = ["airplane", "dining table", "Cat", "cat"]
    found = match_classes(["cat", "Cat", "diningtable", "aeroplane", "yak"], model)
    assert (found.indices.tolist(), found.model_classes) == ([3, 2, 1, 0, -1], 4)


def test_an_extra_dataset_takes_every_second_step_with_only_its_own_classes(shapes):
    def batches(classes, seed):
        images = ImageCache(shapes.split("train"), 64)
        return DetectionBatches(images, match_classes(shapes.classes, classes), batch=8, seed=seed)

    def draw(source, step):
        return source[BatchPlan(step, (range(8),), 64, 1, Augmentation())][0]

    main, extra = batches(shapes.classes, 0), batches(["yak", shapes.classes[0]], 1)
    mixed = MixedBatches(main, [extra])
    for step, (source, own) in enumerate([(main, 0), (extra, 0), (main, 1), (extra, 1)]):
        assert draw(mixed, step).images.equal(draw(source, own).images)
    assert draw(mixed, 1).labelled.tolist() == [False, True]
    assert set(draw(mixed, 1).objects[:, 4].tolist()) == {1}


def test_extra_images_must_not_be_those_of_the_validation(shapes, tmp_path):
    (tmp_path / "copy.jpg").write_bytes(shapes.split("val").data(0))
    run = Run(
        shapes.path,
        MODELS["sc-nano"],
        Recipe(),
        extra=(open_dataset(tmp_path, layout=IMAGES).path,),
    )
    with pytest.raises(UserError, match="1 of the validation images"):
        train(run, tmp_path / "model", tmp_path / "state")
