"""`PackedBatch` to every layer's frames: wav2vec2, HuBERT and WavLM in one implementation."""
