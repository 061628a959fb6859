import pytest

from scnet.config.presets import assignments, load_preset
from scnet.errors import UserError


def test_a_projects_own_preset_comes_before_the_packaged_one(tmp_path):
    (tmp_path / "conf/recipe").mkdir(parents=True)
    (tmp_path / "conf/recipe/paper.yaml").write_text("lr: 1e-5\n")
    assert load_preset("recipe", "paper", tmp_path) == {"lr": 0.00001}
    assert load_preset("recipe", "baseline", tmp_path)["schedule"] == "step"


def test_set_options_are_yaml():
    assert assignments(["a=[2,1,2]", "b=1e-3", "c=x=y"]) == {"a": [2, 1, 2], "b": 0.001, "c": "x=y"}
    with pytest.raises(UserError, match="KEY=VALUE"):
        assignments(["flip"])
