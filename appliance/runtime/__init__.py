"""llama.cpp and ONNX Runtime behind narrow interfaces, and the store of model files."""
