"""Takeover rules: each scores how much a person is needed. `catalogue.py` lists those that are compared."""
