"""`scnet.load`, `scnet.train`, `scnet.evaluate` and `scnet.export`. The commands call them too."""
