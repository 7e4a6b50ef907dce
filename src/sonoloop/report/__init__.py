"""Pages, plots and videos."""
