"""Looking ahead for a safe continuation."""
