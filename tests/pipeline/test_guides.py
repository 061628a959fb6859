"""The commands of the manual's guides, at a tiny size."""

import csv
import json
import re
import shutil
from ipaddress import ip_address

import pytest

from scnet.data.demo import write_demo

pytestmark = pytest.mark.slow


def test_an_engineer_goes_from_a_zip_to_a_served_model(new_shell, install, shrink, tmp_path):
    shell = new_shell(install("wheel")).without_root()
    write_demo(tmp_path, kind="detection", train=16, val=8, size=64)
    shutil.make_archive(shell.folder / "cells", "zip", tmp_path)
    shutil.copy(next(tmp_path.rglob("*.jpg")), shell.folder / "photo.jpg")
    init, repro, check, serve, post = shell.blocks("deploy.md")

    shell.run(init.replace("-ms 2", "-ms 2000"))  # any machine must pass
    shell.folder /= "cells"
    assert "latency_budget_ms: 2000" in (shell.folder / "params.yaml").read_text()
    sizes = {"search.trials": 1, "finalists.count": 0, "train.epochs": 30, "train.batch": 8}
    shrink(shell.folder, sizes)
    (shell.folder / "../repro.sh").write_text(repro)
    calls = "--seccomp-bpf -e trace=connect,sendto,sendmsg,sendmmsg -e signal=none"
    assert "@champion" in shell.run(f"strace -f -qq {calls} -o ../calls bash -e ../repro.sh")
    trace = (shell.folder / "../calls").read_text()
    reached = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"(?:::ffff:)?([^"]+)"', trace))
    assert reached and all(ip_address(address).is_loopback for address in reached), reached
    shell.run(check)
    assert list((shell.folder / "drawn").iterdir())
    shell.start(serve, port=5001)
    (found,) = json.loads(shell.run(post))["predictions"]
    assert len(found["boxes"]) == len(found["names"]) > 0


INHERIT = """
from dataclasses import replace
import torch
from scnet.model.inherit import inherit
from scnet.model.network import SCNet
from scnet.model.spec import named
spec = replace(named("sc-nano"), width=0.25)
plain, gated = SCNet(spec, 1).eval(), SCNet(replace(spec, gate=True), 1).eval()
inherit(gated, ["a"], plain, ["a"])
old, new, images = plain.state_dict(), gated.state_dict(), torch.rand(1, 3, 64, 64)
assert old.keys() < new.keys()
torch.testing.assert_close({name: new[name] for name in old}, dict(old))
torch.testing.assert_close(gated(images), plain(images))
"""


def test_the_guides_trick_inherits_every_layer_and_starts_as_the_plain_network(new_shell, checkout):
    shell = new_shell()
    shell.run(f"git clone --quiet {checkout} scnet")
    shell.folder /= "scnet"
    shell.run(shell.blocks("extend.md")[0])
    shell.run('python -c "$SCRIPT"', SCRIPT=INHERIT)


def test_a_researcher_adds_a_trick_and_ablates_it(new_shell, checkout, shrink):
    shell = new_shell()
    shell.run(f"git clone --quiet {checkout} scnet")
    shell.folder /= "scnet"
    shell.env["PYTHONPATH"] = str(shell.folder)  # stands in for the editable install
    small = "generate: {kind: detection, train: 16, val: 8, size: 64}"
    (shell.folder / "conf/data/demo.yaml").write_text(small)
    changes = {"pretrain.source": "conf/data/none.yaml", "data.ray": False, "train.epochs": 20}
    shrink(shell.folder, changes)
    shell.run("dvc config --local core.no_scm false && git commit --quiet -am Tiny")
    add, ablate = shell.blocks("extend.md")

    shell.run(add)
    output = shell.run(f"{ablate.strip()} --csv")
    rows = csv.DictReader(output[re.search("^Experiment,", output, re.M).start() :].splitlines())
    found = {row.pop("Experiment"): row for row in rows}
    assert [found[name].pop("model.gate") for name in ("plain", "gated")] == ["False", "True"]
    assert found["plain"] != found["gated"]
    assert b".mix.weight" in (shell.folder / "outputs/trained/model.safetensors").read_bytes()
