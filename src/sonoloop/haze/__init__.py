"""Dehazing (van Sloun 2024, section 7.2)."""
