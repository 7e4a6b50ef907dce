"""Probes, simulation, beamforming and scan conversion."""
