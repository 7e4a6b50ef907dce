"""Replaying recordings through an agent, and scoring the result."""
