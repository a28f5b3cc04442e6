"""The stock back end: highway-env itself."""
