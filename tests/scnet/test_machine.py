import os

import psutil
import pytest

from scnet import machine

V2 = "0::/pod/job\n"
V1 = "4:memory:/docker/abc\n2:cpu,cpuacct:/docker/abc\n0::/\n"


@pytest.fixture
def host(tmp_path, monkeypatch):
    """A machine of 32 cores, with these cgroup files."""

    def make(membership, files):
        for name, text in (files | ({"own": membership} if membership else {})).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text, "utf-8")
        machine._cpu_quota.cache_clear()

    monkeypatch.setattr(machine, "_CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "_MEMBERSHIP", tmp_path / "own")
    monkeypatch.setattr(os, "process_cpu_count", lambda: 32)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield make
    machine._cpu_quota.cache_clear()


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        (None, {}, 32),  # macOS and Windows
        (V2, {"pod/job/cpu.max": "max 100000\n"}, 32),
        (V2, {"pod/job/cpu.max": "6400000 100000\n"}, 32),
        (V2, {"pod/job/cpu.max": "800000 100000\n", "pod/cpu.max": "450000 100000\n"}, 4),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        (V1, {"cpu/cpu.cfs_quota_us": "150000\n", "cpu/cpu.cfs_period_us": "50000\n"}, 3),
        (V1, {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 32),
    ],
)
def test_a_quota_limits_the_cores(host, membership, files, cores):
    host(membership, files)
    assert machine.machine_cores() == machine.usable_cores() == cores
    assert machine.thread_limit() == (cores if cores < 32 else 0)


@pytest.mark.parametrize(("given", "cores"), [("2", 2), ("4,1", 4), ("16", 8), ("", 8)])
def test_a_worker_has_the_share_that_it_was_given(host, monkeypatch, given, cores):
    host(V2, {"pod/cpu.max": "800000 100000\n"})
    monkeypatch.setenv("OMP_NUM_THREADS", given)
    assert (machine.usable_cores(), machine.machine_cores()) == (cores, 8)


@pytest.mark.parametrize(
    ("membership", "files", "limit"),
    [
        (V2, {"pod/memory.max": "4096\n", "pod/job/memory.max": "max\n"}, 4096),
        (V1, {"memory/memory.limit_in_bytes": "8192\n"}, 8192),
        (V1, {"memory/memory.limit_in_bytes": "9223372036854771712\n"}, None),
        (None, {}, None),
    ],
)
def test_a_container_limits_the_memory(host, membership, files, limit):
    host(membership, files)
    assert machine.machine_memory() == (limit or psutil.virtual_memory().total)
