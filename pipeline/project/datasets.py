"""Finds, downloads or generates a project's datasets, and prepares them."""

import shutil
import tempfile
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path

from pipeline.cluster.ray_data import prepare_dataset
from pipeline.config.sources import DataSource, read_source
from pipeline.project.absent_sources import SOURCE_KEYS, frozen_stages, named_sources
from pipeline.project.folder import Project
from scnet.data.demo import write_demo
from scnet.data.readers.layouts import check_layout
from scnet.errors import UserError


def read_sources(project: Project) -> dict[str, DataSource]:
    """The sources of `data` and `pretrain`. Later stages, on a cluster, may have only shards."""
    named, frozen = named_sources(project), frozen_stages(project)
    if "prepare" not in named:
        raise UserError("params.yaml has no data.source. Name your dataset's folder or archive.")
    data, pretrain = (
        DataSource() if stage in frozen else read_source(project.root, named[stage], key)
        for stage, key in SOURCE_KEYS.items()
    )
    if data.is_none and "prepare" not in frozen:
        raise UserError(f"data.source: {named['prepare']} names no images.")
    check_layout(project.params.data.layout)
    return {"data": data, "pretrain": pretrain}


def check_present(root: Path, source: DataSource, key: str) -> None:
    if source.path and not source.download and not (root / source.path).exists():
        raise UserError(f"{key}: put the dataset at {root / source.path}, or name another.")


def folder_of(root: Path, source: DataSource) -> Path:
    """The dataset's folder. Downloads the dataset first if the source asks for that."""
    assert source.path
    if not source.download:
        return root / source.path
    from scnet.data.download import fetch_coco

    return fetch_coco(root / source.path, source.mirror)


def prepare_source(
    root: Path,
    source: DataSource,
    out: Path,
    kind: str,
    layout: str | None = None,
    use_ray: bool | None = None,
    earlier: Mapping[int, str] | None = None,
) -> None:
    """Generate, download or find the images, and pack them into `out`."""
    with tempfile.TemporaryDirectory() as scratch:
        if source.path is None:
            assert source.generate
            raw = Path(scratch) / "demo"
            write_demo(raw, **asdict(source.generate))
        else:
            raw = folder_of(root, source)
        dataset = prepare_dataset(raw, out, layout=layout, use_ray=use_ray, earlier=earlier)
    if dataset.kind != kind:
        shutil.rmtree(out)
        raise UserError(f"{source.path or 'The demo set'} holds {dataset.kind} data, not {kind}.")
