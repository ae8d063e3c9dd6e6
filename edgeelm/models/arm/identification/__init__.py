"""Offline system identification of an arm: kinematics, inertial parameters, friction and nodes."""
