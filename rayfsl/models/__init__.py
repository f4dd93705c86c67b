"""Backbones, with their preprocessing, taps and checkpoints."""
