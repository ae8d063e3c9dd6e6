"""The bidirectional extreme learning machine (B-ELM)."""
