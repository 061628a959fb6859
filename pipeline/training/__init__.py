"""Resumable training jobs on Ray Train."""
