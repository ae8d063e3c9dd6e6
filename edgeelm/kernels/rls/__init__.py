"""Recursive least squares (RLS) with a forgetting factor, and the guards around it."""
