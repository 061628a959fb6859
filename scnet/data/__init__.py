"""Datasets: from the files that people bring to training batches."""
