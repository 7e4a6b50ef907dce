"""Entropies, and the objectives that choose a measurement."""
