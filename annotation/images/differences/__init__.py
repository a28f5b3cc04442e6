"""What is more true of one set than of another: the set-difference paper's stages and its benchmark."""
