"""`scnet build-weights`"""

import shutil
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from scnet.progress import say

# Each model, the one that it starts from, and its share of the time.
_MODELS = (("sc-nano", None, 0.45), ("sc-small", "sc-nano", 0.35), ("sc-dino", "sc-nano", 0.2))


def build_weights(
    source: Annotated[Path, Argument(help="The labelled dataset that gives the classes.")],
    out: Annotated[Path, Option(help="Gets one model folder for each model.")],
    minutes: Annotated[float, Option(help="The time for all three.")],
    extra: Annotated[list[Path] | None, Option(help="A further dataset to train on.")] = None,
    further: Annotated[
        bool, Option("--continue", help="Start each model from the weights that come with scnet.")
    ] = False,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Any setting of the recipe.")
    ] = None,
) -> None:
    """Pretrain sc-nano, sc-small and sc-dino, and save them as compactly as scnet ships them.

    Example: scnet build-weights coco/ --extra voc/ --minutes 600 --out scnet/pretrained
    """
    from scnet.config.presets import assignments
    from scnet.config.run_config import RunConfig
    from scnet.data.held_out import copy_record
    from scnet.data.prepare import open_dataset
    from scnet.files import staged_folder, user_cache
    from scnet.model.card import check_model_out
    from scnet.model.weights import load_network, save_model
    from scnet.pretrained import pretrained_folder
    from scnet.training.headline import headline
    from scnet.training.run import Run, train

    for name, _, _ in _MODELS:
        check_model_out(out / name, exported=False)
    main, *others = (open_dataset(path).path for path in (source, *(extra or ())))
    trained: dict[str | None, Path] = {}
    for name, parent, share in _MODELS:
        config = RunConfig.of(name, "pretrained").then({"minutes": minutes * share}, "--minutes")
        config = config.then(assignments(changes or ()), "--set")
        if config.spec.encoder:  # it has the teacher's features as its input
            config = config.then({"teacher": ""}, name)
        start = pretrained_folder(name) if further else trained.get(parent)
        run = Run(main, config.spec, config.recipe, start, tuple(others))
        home = user_cache() / "weights" / run.fingerprint  # so that a second call goes on
        trained[name] = home / name
        say(f"{name}: {headline(train(run, trained[name], home / 'state'))}")
    for name, _, _ in _MODELS:
        with staged_folder(out / name) as folder:
            save_model(folder, *load_network(trained[name]), compact=True)
            copy_record(trained[name], folder)
        shutil.rmtree(trained[name].parent)
    say(f"Wrote the models to {out}")
