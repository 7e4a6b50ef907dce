"""Neural modules and their stored weights."""
