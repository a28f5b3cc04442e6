"""Imitation and reinforcement learning."""
