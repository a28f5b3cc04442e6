"""The encoders and generators, and what they have computed."""
