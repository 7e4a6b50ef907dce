"""Scan-line selection (van Sloun 2024, section 7.3)."""
