"""What each command does, as a function that Python programs can call too."""
