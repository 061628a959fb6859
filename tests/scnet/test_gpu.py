import pytest
import torch

from scnet.errors import UserError
from scnet.gpu import device_name, require_gpu
from scnet.training.process_group import ProcessGroup


@pytest.fixture
def card(monkeypatch):
    """Makes PyTorch describe a GPU. The build's kernels are those of PyTorch 2.16."""

    def install(name, capability):
        answers = {"is_available": True, "init": None, "get_device_name": name}
        answers["get_device_capability"] = capability
        answers["get_arch_list"] = ["sm_75", "sm_80", "sm_86", "sm_90", "sm_100", "sm_120"]
        for function, answer in answers.items():
            monkeypatch.setattr(torch.cuda, function, lambda *_, answer=answer: answer)

    return install


def test_a_gpu_that_is_too_old_for_the_build_is_refused_before_training(card):
    card("Tesla V100", (7, 0))
    with pytest.raises(UserError, match=r"V100 has compute capability 7\.0.* for 7\.5 and later"):
        ProcessGroup()


@pytest.mark.parametrize("capability", [(7, 5), (8, 9), (12, 1)])
def test_a_newer_gpu_is_taken_and_named(card, capability):
    card("NVIDIA L4", capability)
    require_gpu()
    assert device_name(torch.device("cuda")) == "cuda (NVIDIA L4)"


def test_an_old_driver_is_named(monkeypatch):
    def init():
        raise RuntimeError("The NVIDIA driver on your system is too old (found 12020). Please...")

    monkeypatch.setattr(torch.cuda, "init", init)
    with pytest.raises(UserError, match=r"driver on your system is too old \(found 12020\)\. Ins"):
        require_gpu()
