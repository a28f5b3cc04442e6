"""The pipeline and its stages, evaluation and calibration."""
