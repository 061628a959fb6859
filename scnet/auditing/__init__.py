"""Finding the labels of a dataset that are most likely to be wrong."""
