"""The numbers that describe a moment."""
