"""Kinematic chains, URDF and MJCF files, and the names and order of joints."""
