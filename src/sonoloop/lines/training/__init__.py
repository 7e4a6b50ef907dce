"""What fits the line models."""
