"""Evaluation of takeover policies."""
