"""The signals and nodes that describe a robot arm, and how they are found from data."""
