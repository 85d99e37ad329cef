"""A model as data, and its combination with trials into a `Problem`."""
