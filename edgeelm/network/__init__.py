"""The plain description of a network that Numba, ONNX and C all read, and ways to choose nodes."""
