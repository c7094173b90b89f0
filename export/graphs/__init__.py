"""Each kind of network as the module that is written to ONNX."""
