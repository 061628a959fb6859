"""Turning images, videos and streams into a model-labelled dataset."""
