"""Libraries that use ONNX Runtime, run unchanged on olc."""
