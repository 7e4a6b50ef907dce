"""The one training loop that every model shares."""
