"""Doppler beam steering and fetal heart rate (van Sloun 2024, section 7.1)."""
