"""Fitting the foveal networks. Only this package needs PyTorch."""
