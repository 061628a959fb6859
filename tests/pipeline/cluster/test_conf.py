"""The files of conf/cluster/, as Ray's launcher and autoscaler read them. Nothing is launched."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest
import ray
from ray.autoscaler._private.docker import docker_start_cmds
from ray.autoscaler._private.kuberay.autoscaling_config import (
    _derive_autoscaling_config_from_ray_cr,
)
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

from pipeline.cluster.resources import WorkerResources, worker_resources
from scnet.config.presets import read_yaml

ROOT = Path(__file__).parents[3]
CONF = ROOT / "conf/cluster"


@pytest.fixture(scope="module")
def vm():
    return prepare_config(read_yaml(CONF / "vm.yaml"))


def test_the_vm_file_fits_rays_schema_and_installs_nothing_over_the_image(vm):
    validate_config(vm)
    assert vm["head_setup_commands"] == vm["worker_setup_commands"] == []


@pytest.mark.parametrize(("role", "gpus"), [("head", False), ("worker", True)])
def test_only_workers_containers_ask_for_gpus(vm, role, gpus):
    docker = vm["docker"]
    options = docker["run_options"] + docker.get(f"{role}_run_options", [])
    command = docker_start_cmds("u", docker["image"], {}, "c", options, "n", "/root", "docker")
    assert ("--gpus all" in command) == gpus


@pytest.mark.parametrize("role", ["head", "worker"])
def test_ray_start_takes_the_options_and_does_not_keep_the_launchers_one_thread(vm, role):
    before, _, options = vm[f"{role}_start_ray_commands"][-1].partition("ray start")
    assert start.make_context("start", shlex.split(options)).params["head"] == (role == "head")
    assert before == "unset OMP_NUM_THREADS; "


def test_the_image_has_the_launchers_tools_and_all_that_the_wheel_needs():
    text = (CONF / "Dockerfile").read_text()
    assert {"openssh-client", "rsync", "git"} <= set(
        re.search("apt-get install.*", text)[0].split()
    )
    assert f"FROM python:{(ROOT / '.python-version').read_text().strip()}-" in text
    copied = {name for line in re.findall("^COPY (.*) /", text, re.M) for name in line.split()}
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    assert {*wheel["packages"], *wheel["force-include"], project["project"]["readme"]} <= copied
    assert [name for name in copied if not (ROOT / name).exists()] == []


def test_the_kuberay_cluster_fits_rays_schema_and_has_a_worker_for_each_gpu():
    spec = read_yaml(CONF / "kuberay.yaml")["spec"]["rayClusterSpec"]
    assert spec["rayVersion"] == ray.__version__
    cluster = {"metadata": {"name": "scnet", "namespace": "default"}, "spec": spec}
    types = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]  # it validates
    nodes = [kind["resources"] for kind in types.values() for _ in range(kind["min_workers"] or 1)]
    assert worker_resources(nodes, None, 24) == WorkerResources(4, 16, 1)
