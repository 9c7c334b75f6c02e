"""`PackedBatch` to every layer's frames: wav2vec2, HuBERT, WavLM and Whisper in one implementation."""
