"""Choosing what to look at: objects from annotations or a detector, and subsets from a table."""
