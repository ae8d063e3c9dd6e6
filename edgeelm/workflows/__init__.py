"""Whole jobs from log files to models and back, as the commands run them.

What a user should know on the way goes to the `edgeelm` logger, at level INFO.
"""
