"""Scoring audio with a model folder, without Lightning."""
