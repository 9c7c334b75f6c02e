"""Utterances to batches: audio reading, splits, packing, sampling, the feature cache and the DataModule."""
