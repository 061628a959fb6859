"""Sharing out the time budget, `minutes`, by the data and the machine, and keeping to it."""
