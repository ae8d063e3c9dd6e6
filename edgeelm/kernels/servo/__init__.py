"""The step and the setpoint of a position-controlled arm, around an arm's own kernels."""
