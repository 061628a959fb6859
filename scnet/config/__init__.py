"""The settings of a training run: presets, overrides and the order in which they apply."""
