"""The `sonoloop` command. Heavy libraries are imported only when a command runs."""
