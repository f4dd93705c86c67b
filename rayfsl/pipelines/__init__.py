"""Each job's stages, in order."""
