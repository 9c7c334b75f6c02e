"""A model as an ONNX graph with a model card."""
