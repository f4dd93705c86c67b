"""Pretraining and meta-training: one loop, which runs alone or on every member of a team."""
