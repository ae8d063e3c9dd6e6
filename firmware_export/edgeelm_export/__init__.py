"""Turn a learned model into files that run without edgeelm."""
