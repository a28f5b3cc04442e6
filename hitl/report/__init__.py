"""Offline HTML pages about runs."""
