"""Studies with people: their design, the order of each participant's steps, and what is recorded."""
