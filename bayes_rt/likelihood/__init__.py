"""The likelihood of observed trials, given each cell's parameter values on the natural scale."""
