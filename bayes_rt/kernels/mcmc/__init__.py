"""The compiled sweep of the MCMC sampler. `inference.mcmc` builds its data and adapts it.

A *level* is the subjects with their group, or the items with their SDs. A *unit* is one subject or
item. Every transition is a closure of `team.TASK`, so a sweep is a list of handles.
"""
