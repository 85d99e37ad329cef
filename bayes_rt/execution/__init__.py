"""Settings, parallelism, progress and checkpoints. Knows no model."""
