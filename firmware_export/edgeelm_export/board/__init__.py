"""Programs that are copied into an ONNX export. They are valid Python 3.6."""
