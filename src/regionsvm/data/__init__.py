"""Readers of data sets, images and bag files."""
