"""Waiting for nodes that an autoscaler, or a person, has yet to start."""

import time
from collections.abc import Callable

from pipeline.cluster.connection import is_private
from pipeline.cluster.resources import MissingResourcesError
from scnet.errors import UserError
from scnet.progress import say

WAIT_MINUTES = 15.0
_PAUSE_SECONDS = 2.0


def wait_for_nodes[T](plan: Callable[[], T], minutes: float = WAIT_MINUTES) -> T:
    """The result of `plan`, once the cluster has the resources that it needs.

    Meanwhile a placement group asks for them, since that is the demand that an autoscaler sees.
    """
    from ray.util import placement_group, remove_placement_group

    minutes = 0 if is_private() else minutes  # nothing can join a private Ray
    deadline = time.monotonic() + 60 * minutes
    while True:
        try:
            return plan()
        except MissingResourcesError as missing:
            if time.monotonic() >= deadline:
                waited = f" Waited {minutes:g} minutes for more nodes." if minutes else ""
                raise UserError(f"{missing}{waited}") from None
            say(f"{missing.lack} Waiting up to {minutes:g} minutes for more nodes.")
            demand = placement_group(missing.bundles)
            try:
                while time.monotonic() < deadline and _still_lacks(plan, missing):
                    time.sleep(_PAUSE_SECONDS)
            finally:
                remove_placement_group(demand)


def _still_lacks(plan: Callable[[], object], before: MissingResourcesError) -> bool:
    try:
        plan()
    except MissingResourcesError as now:
        return now.bundles == before.bundles
    return False
