"""Tables, plots and pages. Each writer is given the paths of its files."""
