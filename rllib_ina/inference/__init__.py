"""A team that plays: its policies, its files and its ONNX graph."""
