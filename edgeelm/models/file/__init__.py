"""The model file, and migrations from its earlier versions."""
