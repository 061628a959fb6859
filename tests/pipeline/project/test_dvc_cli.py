import pytest
from dvc.repo import Repo

from pipeline.project.dvc_cli import dvc, link_remote, stages_in_order
from pipeline.project.folder import Project
from pipeline.project.scaffold import create_project


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    create_project(root := tmp_path_factory.mktemp("a project"), "demo", None, None)
    return root


def test_each_stage_comes_after_those_that_it_needs(root):
    order = stages_in_order(root)
    with Repo(str(root)) as repo:
        assert sorted(order) == sorted(stage.name for stage in repo.index.stages)
        assert all(order.index(a.name) > order.index(b.name) for a, b in repo.index.graph.edges)


def test_the_storage_is_the_default_remote_unless_the_user_has_one(root):
    def link(storage):
        (root / "params.yaml").write_text(f"cluster: {{storage: '{storage}'}}")
        link_remote(Project(root))
        with Repo(str(root)) as repo:
            return repo.config["core"]["remote"], repo.config["remote"]["scnet"]["url"]

    assert link("s3://bucket/a") == ("scnet", "s3://bucket/a/dvc")
    assert dvc(root, "remote", "add", "--local", "--default", "mine", "/mine") == 0
    assert link("/a mount, shared") == ("mine", "/a mount, shared/dvc")
