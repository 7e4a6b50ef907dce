"""The sizes that the networks are trained at, and must be run at."""

VIEW_SIDE = 256  # pixels: a screen is scaled until its longer side is this
VIEW_FRAMES = 4
VIEW_CELL = 4  # pixels a side that share one answer of the region network
LOOK_CELL, GLANCE_CELL = 4, 8  # the same for the text network's two parts

Box = tuple[int, int, int, int]
"""Top, bottom, left and right, in pixels. All four edges belong to the box."""
