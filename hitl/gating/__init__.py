"""The gated step, the gates, and the Gymnasium wrappers."""
