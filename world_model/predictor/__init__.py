"""The anomaly predictor, learned from labels."""
