"""Votary beside other stream processors: one job, one real broker, one run."""
