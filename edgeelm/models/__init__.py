"""The learners, and their file format."""
