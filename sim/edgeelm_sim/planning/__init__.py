"""Paths that keep an arm clear of its mounting plane, itself, and the user's boxes."""
