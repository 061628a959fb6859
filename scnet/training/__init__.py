"""Targets, losses, optimisers and the one training loop."""
