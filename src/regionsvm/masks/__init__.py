"""Pixel masks and boxes, learned from image labels."""

SEGMENTERS: dict[str, str] = {}
