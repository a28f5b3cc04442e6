"""Scenes in words, and words as rules."""
