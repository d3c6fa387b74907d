"""Turning a network into a bundle, an ONNX graph and tables."""
