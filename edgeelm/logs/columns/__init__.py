"""From a table's columns to signals in SI units, and the checks on them."""
