"""Takeover rules: each scores how much a person is needed. `rule_catalogue.py` lists those that are compared."""
