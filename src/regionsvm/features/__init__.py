"""Local descriptors, and the coders that pool them into regions."""
