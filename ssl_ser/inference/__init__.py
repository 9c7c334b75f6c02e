"""Scoring audio with a model folder, and exporting one, without Lightning."""
