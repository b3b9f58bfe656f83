"""What runs a session's model: olc's compiled code, or ONNX Runtime where olc has refused it."""
