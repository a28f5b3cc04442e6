"""Flagging, labels, Label Studio, and the tools that curate images."""
