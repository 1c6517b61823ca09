"""Pixel masks and boxes, learned from image labels."""

SEGMENTERS = {"tokens": "regionsvm.masks.tokens:TokenSegmenter"}
