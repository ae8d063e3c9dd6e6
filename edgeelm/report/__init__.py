"""Self-contained HTML pages that show how well a model does."""
