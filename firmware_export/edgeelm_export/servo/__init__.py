"""A `ServoModel` as C, as ONNX, and as a twin."""
