"""The `nuts` backend, and the Markov chains that the `smc` and `abc` backends also use."""
