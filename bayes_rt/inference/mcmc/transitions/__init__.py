"""The transitions of a sweep. Each binds a kernel of `kernels.mcmc.transitions`, and adapts it."""
