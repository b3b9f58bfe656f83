"""Makes cases in ONNX's test layout, and times olc on them beside other engines."""
