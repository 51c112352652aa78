"""Event-camera recordings: reading them, and cutting them into time bins."""
