"""Auditing recorded drivers with a run's gate."""
