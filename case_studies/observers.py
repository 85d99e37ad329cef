"""Simulate one observer at exactly the published values."""

import pandas as pd

import bayes_rt as brt

PROBABILITIES = [0.1, 0.3, 0.5, 0.7, 0.9]
"""The RT quantiles that both papers plot."""


def simulate_observer(name, trial_count, seed=1):
    """Simulate `trial_count` trials in each cell of a model file. Responses count from 0."""
    model_file = brt.read_model_file(name)
    family, _ = model_file.build_arguments()
    table = pd.concat(
        family.simulate(trial_count, [seed, index], **cell.values).assign(**cell.conditions)
        for index, cell in enumerate(model_file.simulation.expand_cells())
    )
    return table[table["response"] >= 0].reset_index(drop=True)
