"""Cloning, reinforcement learning, simulated drivers and oracles."""
