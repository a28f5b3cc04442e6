"""The physics world model, and its estimates of what other drivers intend."""
