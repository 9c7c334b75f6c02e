"""Predictions to metrics, intervals and result files."""
