"""Scripts that turn hub checkpoints into ONNX and GGUF. They run in the export environment."""
