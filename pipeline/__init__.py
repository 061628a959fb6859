"""The command line, and everything that touches Ray, Optuna, MLflow or DVC."""
