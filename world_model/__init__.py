"""World models, scene descriptions, and the anomaly predictor."""
