"""The backend-neutral description of a model."""
