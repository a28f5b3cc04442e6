"""Compiled traffic dynamics, shared by the simulator and the physics world model."""
