"""Clips of driving, as pictures, videos and SVG."""
