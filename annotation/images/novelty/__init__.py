"""Which images are unlike the rest, and why: Greer and Trivedi's algorithms, and our own score."""
