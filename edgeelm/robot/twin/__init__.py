"""Write identified links and drives as a URDF or MJCF file: the twin of an arm."""
