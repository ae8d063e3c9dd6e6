"""A NARX model's shift register and free run."""
