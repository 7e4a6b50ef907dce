"""The PyTorch definitions of the line models."""
