"""One reader for each layout in which people keep their labels."""
