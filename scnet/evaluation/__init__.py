"""COCO metrics, error analysis and figures."""
