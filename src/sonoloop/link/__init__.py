"""Scanners and viewers on a socket."""
