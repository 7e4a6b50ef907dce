"""The reports of `sonoloop doppler`."""
