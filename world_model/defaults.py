"""Defaults that a run's settings share with the parts. It imports nothing, so that reading settings stays quick."""

COLLISION_SCORE = 0.5  # scores from here up mean a predicted collision; no preference reaches it
DEFAULT_THRESHOLD = COLLISION_SCORE / 2  # even odds of a bad label
TEXT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DESCRIPTION_MODEL = "sentence-transformers/all-mpnet-base-v2"
IMAGE_MODEL = "timm/ViT-B-16-SigLIP2"
