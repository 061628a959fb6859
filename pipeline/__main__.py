"""`python -m pipeline` is the `scnet` command."""

from pipeline.cli import main

main()
