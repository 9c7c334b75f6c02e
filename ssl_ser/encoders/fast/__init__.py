"""Faster ways to compute the same transformer: lower precision for scoring, compilation, and a GPU's attention."""
