"""Reading users' files, and synthetic tasks."""
