"""What a run learns from its own driving: how drivers differ from the physics, the margins, and the reward."""
