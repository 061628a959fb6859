import os
import subprocess
import sys
from pathlib import Path


def test_without_a_gpu_the_command_says_so():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks.gpu"],
        cwd=Path(__file__).parents[1],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == "Error: PyTorch finds no GPU, so nothing was checked or timed.\n"
