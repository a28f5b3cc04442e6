"""Labelling sessions on a Label Studio server."""
