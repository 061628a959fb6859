"""The folders that a run reads, and how they reach nodes that do not see the driver's disk."""

from collections.abc import Callable, Mapping
from concurrent.futures import Future, wait
from dataclasses import replace
from pathlib import Path
from threading import Thread

from pipeline.cluster.storage import StoragePath
from scnet.data.shards import Dataset
from scnet.files import digest
from scnet.model.card import CARD, WEIGHTS
from scnet.model.spec import ModelSpec
from scnet.progress import say
from scnet.training.process_group import ProcessGroup
from scnet.training.recipe import Recipe
from scnet.training.run import Run

_ASK_SECONDS = 2.0


def timm_folders(spec: ModelSpec, recipe: Recipe) -> list[Path]:
    """The backbone, encoder and teacher that are given as a folder, and not by name."""
    sources = spec.backbone, spec.encoder, recipe.teacher
    return [Path(source) for source in sources if _is_folder(source)]


def input_folders(run: Run) -> list[Path]:
    start = [run.start] if run.start else []
    return [run.dataset, *run.extra, *start, *timm_folders(run.spec, run.recipe)]


def relocated(run: Run, place: Callable[[Path], Path]) -> Run:
    """`run`, reading each of its folders at `place(folder)`. A timm network's name stays."""

    def moved(source: str) -> str:
        return str(place(Path(source))) if source else source

    spec, recipe = run.spec, run.recipe
    return replace(
        run,
        dataset=place(run.dataset),
        extra=tuple(map(place, run.extra)),
        start=run.start and place(run.start),
        spec=replace(spec, backbone=moved(spec.backbone), encoder=moved(spec.encoder)),
        recipe=replace(recipe, teacher=moved(recipe.teacher)),
    )


def anchored(run: Run) -> Run:
    """`run` with absolute paths, since a worker starts in a folder of its own."""
    return relocated(run, lambda path: path.absolute() if path.is_dir() else path)


def send_inputs(run: Run, inputs: StoragePath) -> dict[Path, StoragePath]:
    """Copy the run's folders to the storage, unless they are there. Returns where each is."""
    keys = {path: Dataset(path).fingerprint for path in (run.dataset, *run.extra)}
    if run.start:
        keys[run.start] = digest(*((run.start / file).read_bytes() for file in (CARD, WEIGHTS)))
    copies = {path: _send_once(path, inputs / key) for path, key in keys.items()}
    return copies | {
        path: send_weights(path, inputs) for path in timm_folders(run.spec, run.recipe)
    }


def send_weights(folder: Path, inputs: StoragePath) -> StoragePath:
    """Copy a timm folder to the storage, under a digest of its files."""
    files = sorted(path for path in folder.iterdir() if path.is_file())
    key = digest({path.name: digest(path.read_bytes()) for path in files})
    return _send_once(folder, inputs / key)


def fetch_inputs(run: Run, copies: Mapping[Path, StoragePath], group: ProcessGroup) -> Run:
    """`run`, reading this node's copies. It returns once every worker of `group` has its own.

    PyTorch fails a worker that waits half an hour for another, and a new node may download for
    longer. So the download has a thread, and the workers keep asking each other who is not ready.
    """
    fetched = Future[dict[Path, Path]]()

    def fetch() -> None:
        try:
            fetched.set_result({path: copy.cached(path.name) for path, copy in copies.items()})
        except Exception as error:
            fetched.set_exception(error)

    Thread(target=fetch, daemon=True).start()  # a worker that fails must not wait for it
    while True:
        ready = bool(wait([fetched], _ASK_SECONDS).done)
        local = fetched.result() if ready else {}
        if all(group.gather(ready)):
            break
    return relocated(run, lambda path: local.get(path, path))


def _send_once(folder: Path, copy: StoragePath) -> StoragePath:
    if not copy.is_whole():
        say(f"Copying {folder} to {copy.url}")
        copy.send(folder)
    return copy


def _is_folder(source: str) -> bool:
    return bool(source) and Path(source).is_dir()
