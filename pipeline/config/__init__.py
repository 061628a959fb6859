"""The schemas of `params.yaml` and of the presets in `conf/`."""
