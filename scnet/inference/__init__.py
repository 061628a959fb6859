"""From an image to its boxes: preparation, runtimes, suppression, export and timing."""
