"""From an image to boxes, in every runtime."""
