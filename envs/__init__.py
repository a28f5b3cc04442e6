"""Scenes, roads, and the two simulator back ends."""
