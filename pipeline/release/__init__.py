"""Exporting the finalists and registering them with MLflow."""
