"""A robot arm's real-time step: rigid body, friction, payload, contacts and feed-forward."""
