"""The `bayes-rt` command."""
