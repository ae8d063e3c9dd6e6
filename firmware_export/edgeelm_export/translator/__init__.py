"""Translate the kernels' subset of Python to heap-free C99, specialised on one model's Structs."""
