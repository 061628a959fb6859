"""Says what a run with a time budget is going to do."""

from pipeline.config.search_space import Space
from pipeline.project.plan import Plan
from scnet.config.run_config import RunConfig


def announce(plan: Plan, own_lengths: list[str]) -> list[str]:
    assert plan.allocation and plan.params.minutes
    allocation, params, search = plan.allocation, plan.params, plan.params.search
    parts = {
        "before": "preparing the data and measuring this machine",
        "train": _describe(plan.train, allocation.sizes),
    }
    if isinstance(plan.search, Space) and 0 not in (search.trials, search.minutes):
        parts["search"] = f"other networks and tricks, in trials of {_length(plan.search.base)}"
        parts["finalists"] = (
            f"the best {params.finalists.count}, for {_length(plan.finalists)} each"
        )
    if plan.accurate:
        parts["accurate"] = _describe(plan.accurate, allocation.accurate_sizes)
    parts["release"] = "exporting, scoring, timing and registering, and the report"
    seconds = dict.fromkeys(parts, 0.0)
    for part, planned in allocation.seconds.items():
        seconds[part if part in parts else "release"] += planned
    lines = [f"The plan for {params.minutes:g} minutes:"]
    for part, text in parts.items():
        name = "prepare" if part == "before" else part
        lines.append(f"  {name:<10}{seconds[part] / 60:5.1f}  {text}")
    if own_lengths:
        lines.append(f"Your {' and '.join(own_lengths)} will change these times, and the total.")
    elif (total := sum(seconds.values()) / 60) > 1.05 * plan.params.minutes:
        lines.append(
            f"This data and machine need {total:.1f} minutes even so, mostly not training."
        )
    return [*lines, *allocation.notes]


def _describe(config: RunConfig, sizes: tuple[int, ...]) -> str:
    text = f"{config.model} at {config.recipe.size} px, for {_length(config)}"
    return f"{text}; also released at {', '.join(map(str, sizes))} px" if sizes else text


def _length(config: RunConfig) -> str:
    if (minutes := config.recipe.minutes) is None:
        return f"{config.recipe.epochs:g} epochs"
    return f"{minutes:.1f} minutes" if minutes >= 1 else f"{60 * minutes:.0f} seconds"
