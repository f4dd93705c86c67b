"""The mathematics, on tensors: no files, no processes."""
