"""Recorded traffic: reading tracks, the drivers' own decisions, and driving among them."""
