"""The measures of scores, regions and masks. This package computes numbers and writes no file."""
