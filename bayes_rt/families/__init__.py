"""Families: the decision models, each a record of parameters, a simulator and perhaps a density.

Start with `base.Family`, whose docstring explains how to write one.

- Building blocks: `links`, `parameter`, `coordinates` and `interface` (the attributes and hooks).
- Operations on any family: `packing`, `validation`, `truncation`, `support` and `distribution`.
- Base classes: `base`, and `untimed` for models without RTs.
- The families: `ddm`, `prw`, `counter`, `sdt` and `races`. The other modules are their parts.
"""
