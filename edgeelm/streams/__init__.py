"""Learn from a serial port, a socket, a pipe or a replayed log."""
