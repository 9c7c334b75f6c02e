"""Tasks that need no labels, and teach the encoder itself."""
