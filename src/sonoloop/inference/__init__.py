"""Posteriors: Kalman, particle and diffusion."""
