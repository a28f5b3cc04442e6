"""The learners, one to a file, and the protocol that they share."""
