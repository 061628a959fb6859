"""A project folder: creating it, upgrading it, and reading its settings."""
