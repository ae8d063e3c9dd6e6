"""Rows from the lines that a device prints, whether they come live or from a saved capture."""
