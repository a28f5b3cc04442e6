"""Plumbing that every other package may import."""
