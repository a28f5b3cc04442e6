"""How each of highway-env's tasks starts, pays and ends."""
