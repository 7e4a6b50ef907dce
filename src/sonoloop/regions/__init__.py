"""Finding the imaged region of a scanner's screen, and the text that is drawn over it."""
