"""What may be stored, and who may read it."""
