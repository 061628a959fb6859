"""COCO metrics, the analysis of a detector's mistakes, plots and heat maps."""
