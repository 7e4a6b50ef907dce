"""What fits the dehazers: examples, simulated haze and losses. It needs PyTorch."""
