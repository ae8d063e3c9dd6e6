"""A network's forward pass, and greedy selection of its nodes."""
