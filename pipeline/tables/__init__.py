"""The paper's tables: fixed lists of runs, and their results as text."""
