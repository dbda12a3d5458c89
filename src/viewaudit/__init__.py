"""Reproduce, teach and audit Zero-1-to-3 and SpotLessSplats."""

__version__ = "0.6.0"
