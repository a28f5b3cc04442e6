"""Seeded hazards on the highway. One compiled director stages them for both back ends."""
