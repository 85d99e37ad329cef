"""Read, encode and validate trials, independently of any model."""
