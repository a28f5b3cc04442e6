"""Novel images, and the differences between sets of images in words."""
