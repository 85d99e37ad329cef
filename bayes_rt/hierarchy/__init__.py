"""The population model: priors, and the map from coefficients to each cell's parameter values.

`pooling` defines the model and `distributions` its priors. `structure` builds it from a design.
`values` evaluates it in NumPy or PyTensor, and `graph` builds the PyMC model and compiles it.
"""
