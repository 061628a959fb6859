"""New environments that hold only what scnet requires."""

import json
import shutil
from pathlib import Path

import boto3
import pytest

from scnet.data.demo import write_demo

pytestmark = pytest.mark.slow

AS_MACOS = {
    "PYTHONPATH": str(Path(__file__).parents[1] / "platforms/disguise"),
    "DISGUISE": "macos",
}


def test_all_runs_the_pipeline_on_s3_as_macos_and_plain_runs_its_export(new_shell, install, shrink):
    keys = {"AWS_ACCESS_KEY_ID": "key", "AWS_SECRET_ACCESS_KEY": "secret"}
    shell = new_shell(install("wheel"), AWS_EC2_METADATA_DISABLED="true", **keys)
    endpoint, server = (f"http://127.0.0.1:{shell.port(name)}" for name in ("s3", "mlflow"))
    shell.env |= {"AWS_ENDPOINT_URL": endpoint, "MLFLOW_TRACKING_URI": server}
    shell.start(f"moto_server --port {shell.port('s3')} 2>/dev/null", "s3")
    s3 = boto3.client("s3", "us-east-1", None, False, None, endpoint, *keys.values())
    s3.create_bucket(Bucket="bucket")
    shell.start(
        f"mlflow server --port {shell.port('mlflow')} --workers 1 "
        "--default-artifact-root s3://bucket/artifacts 2>/dev/null",
        "mlflow",
        MLFLOW_SERVER_ENABLE_JOB_EXECUTION="false",
    )
    write_demo(shell.folder / "images", kind="detection", train=16, val=8, size=64)
    photo = shutil.copy(next(shell.folder.rglob("*.jpg")), shell.folder / "photo.jpg")
    shell.run("! python -c 'import pytest' && scnet init cells --data images", **AS_MACOS)
    shell.folder /= "cells"
    changes = {"search.trials": 0, "finalists.count": 0, "train.epochs": 30, "train.batch": 8}
    shrink(shell.folder, changes | {"cluster.storage": "s3://bucket/cells", "release.int8": False})
    shell.run("dvc repro", **AS_MACOS)
    stored = {entry["Key"] for entry in s3.list_objects_v2(Bucket="bucket")["Contents"]}
    assert {key.partition("/")[0] for key in stored} == {"artifacts", "cells"}

    export = shell.folder / json.loads(shell.run("cat reports/frontier.json"))[0]["model"]
    plain = new_shell(install("wheel", extra=""))
    plain.run(f"scnet predict '{export}' '{photo}' --json found.json --threshold 0")
    assert json.loads((plain.folder / "found.json").read_text())
    assert "[train] extra" in plain.run(f"scnet predict sc-nano '{photo}'", succeeds=False)
