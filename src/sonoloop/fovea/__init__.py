"""Foveated decoding (Daucé 2018)."""
