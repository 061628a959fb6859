"""Running the pipeline as a Ray job, and fetching its results."""
