"""Grids of experiments, on local processes or a cluster."""
