"""Predictions to metrics, intervals, comparisons and reports."""
