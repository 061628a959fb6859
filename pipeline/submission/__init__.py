"""Running the pipeline as a Ray job, and bringing its results home."""
