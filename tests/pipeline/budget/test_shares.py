import random
from dataclasses import replace

import pytest

from pipeline.budget.shares import Base, Costs, has_time_for_int8, share_out
from pipeline.budget.sizes import largest_within

COSTS = Costs(before=40, train_images=450, val_images=130, size=576, network=0.03, encoder=0.3)
NANO = Base("sc-nano", 576, (160, 256, 352, 448), multi_scale=True)


def test_the_parts_add_up_to_the_budget_and_hold_their_runs():
    rng, kinds = random.Random(0), set()
    for _ in range(300):
        costs = Costs(
            rng.uniform(10, 60), rng.randint(20, 5000), rng.randint(5, 300), 576,
            rng.uniform(0, 0.05), rng.uniform(0, 0.5), rng.choice([1, 2, 3, 8]),
        )  # fmt: skip
        minutes = rng.uniform(6, 120)
        plan = share_out(minutes, costs, NANO, search=True, encoder="vit")
        assert sum(plan.seconds.values()) == pytest.approx(60 * minutes, abs=1)
        runs = {"train": plan.train["minutes"], "search": plan.search_minutes}
        runs["accurate"] = plan.accurate["minutes"] if plan.accurate else 0
        assert all(60 * length <= plan.seconds[part] for part, length in runs.items())
        assert len(plan.notes) == (not plan.accurate) + (not plan.search_minutes)
        kinds.add((bool(plan.accurate), bool(plan.search_minutes)))
    assert len(kinds) == 4


def test_a_slower_encoder_gets_a_smaller_input_and_then_none():
    def accurate(seconds):
        costs = replace(COSTS, encoder=seconds)
        return share_out(20, costs, NANO, search=True, encoder="vit").accurate

    assert accurate(0.1)["size"] == 576 > accurate(0.7)["size"] > 0.6 * 576
    assert accurate(3) is None


def test_a_gpu_affords_any_encoder_unless_scoring_it_would_take_the_whole_budget():
    costs = replace(COSTS, train_images=100_000, gpu=True)
    assert share_out(20, costs, NANO, search=True, encoder="vit").accurate["size"] == 576
    plan = share_out(20, replace(costs, val_images=5000), NANO, search=True, encoder="vit")
    assert plan.accurate is None and sum(plan.seconds.values()) == pytest.approx(1200, abs=1)


def test_one_model_that_fits_a_latency_budget_gets_nearly_all_the_time():
    plan = share_out(20, COSTS, Base("sc-nano", 192, (160, 224)), search=False, encoder="")
    assert plan.train == {"size": 192, "minutes": pytest.approx(17, abs=1)}
    assert (plan.search_minutes, plan.accurate, plan.notes) == (0, None, ())


def test_a_slow_machine_sets_more_aside_and_still_adds_up():
    usual, slow = (
        share_out(20, replace(COSTS, slowness=slowness), NANO, search=False, encoder="")
        for slowness in (1, 2)
    )
    assert all(slow.seconds[part] == 2 * usual.seconds[part] for part in ("search", "report"))
    assert slow.train["minutes"] < usual.train["minutes"] - 1
    assert sum(slow.seconds.values()) == pytest.approx(1200, abs=1)


def test_int8_is_counted_on_only_if_the_release_has_time_for_it():
    base, slow = Base("sc-nano", 160, (96, 128), quantised=True), replace(COSTS, slowness=2)
    assert has_time_for_int8(5, COSTS, base) and has_time_for_int8(20, slow, base)
    assert not has_time_for_int8(5, slow, base)


def test_a_budget_below_the_fixed_costs_still_trains():
    assert share_out(1, COSTS, NANO, search=True, encoder="vit").train["minutes"] == 0.25


@pytest.mark.parametrize(("limit", "size"), [(0.5, None), (1.05, 96), (5, 256), (99, 512)])
def test_the_largest_size_within_a_limit_lies_between_the_measured_ones(limit, size):
    sizes = [64, 192, 512]
    assert largest_within(sizes, [0.5 + (side / 128) ** 2 * 0.97 for side in sizes], limit) == size
