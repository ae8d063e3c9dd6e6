"""Learn a robot's dynamics on the robot."""
