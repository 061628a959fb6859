"""The report: one HTML page, and the files that DVC reads."""
