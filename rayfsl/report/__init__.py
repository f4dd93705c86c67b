"""Results as data, tables, plots and one self-contained page."""
