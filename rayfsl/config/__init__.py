"""The typed settings of each job. Nothing here imports torch or Ray."""
