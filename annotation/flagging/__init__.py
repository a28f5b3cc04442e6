"""Choosing the moments that are worth a label."""
