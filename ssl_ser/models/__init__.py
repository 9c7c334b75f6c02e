"""Layer states to embeddings and predictions, and the folder that a model is shipped in."""
