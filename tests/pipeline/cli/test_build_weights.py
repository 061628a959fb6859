from dataclasses import replace

import torch
from safetensors.torch import load_file

import scnet
from pipeline.cli.build_weights import build_weights
from scnet.data.demo import write_demo
from scnet.model.spec import MODELS


def test_one_command_builds_all_three_models_compactly(tiny_vit, tmp_path, monkeypatch, capsys):
    monkeypatch.setitem(MODELS, "sc-dino", replace(MODELS["sc-dino"], encoder=tiny_vit))
    write_demo(tmp_path / "data", kind="detection", train=8, val=4, size=64)
    changes = [f"teacher={tiny_vit}", "model.width=0.25", "size=64", "batch=4", "epochs=1"]
    build_weights(tmp_path / "data", tmp_path / "out", minutes=1, changes=changes)
    assert capsys.readouterr().err.count("from sc-nano, which gave") == 2
    assert scnet.load(tmp_path / "out/sc-small", exact=True).card.spec.neck_block
    dino = load_file(tmp_path / "out/sc-dino/model.safetensors")
    assert dino["adapter.fine.conv.weight"].dtype == torch.float16
    assert dino["encoder.projection"].any() and not any("body" in name for name in dino)
