"""Finding novel scenes, and putting the differences between sets into words."""
