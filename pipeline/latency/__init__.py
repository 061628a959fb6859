"""Measuring latency in the runtime and on the node where a model will be deployed."""
