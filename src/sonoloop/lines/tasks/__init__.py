"""What to scan for, when the picture is not the goal."""
