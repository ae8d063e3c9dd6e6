"""What the kernels are written with: Numba decorators, shared structs and explicit vectors."""
