"""Dangers that motion does not foretell, and a simulated person who knows them. See docs/blind-spots.md."""
