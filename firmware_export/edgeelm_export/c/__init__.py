"""The C export: its public calls, written as kernels are, and the files around them."""
