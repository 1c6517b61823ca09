"""Ways to cut an image into regions."""
