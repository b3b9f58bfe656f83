"""Recipes for cases in ONNX's test layout, and the command that checks olc on them."""
