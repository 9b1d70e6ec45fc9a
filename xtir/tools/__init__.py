"""The commands: argument handling, and nothing else."""
