"""A fit as one NetCDF file: ArviZ's groups, the trials, and the model as JSON."""
