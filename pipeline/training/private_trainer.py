"""Ray Train for a private Ray, which has no dashboard."""

from typing import Any

from ray.train.torch import TorchTrainer


class PrivateTrainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Without the cleaner of placement groups, which end with a private Ray anyway.

        It polls the dashboard, and with none it holds up the end of each run for 12 seconds.
        """
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]
        return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]
