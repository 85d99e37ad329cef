"""Rating data that the tests of scale direction share."""

import numpy as np
import pandas as pd

import bayes_rt as brt

RATING_COLUMNS = {"stimulus": "stimulus", "confidence": "confidence"}


def simulate_old_new_ratings():
    """Old/new choices with three confidence levels. Sorted labels run from old (1) to new (2)."""
    old = brt.DualProcess().simulate(
        900, 1, strength=0.8, criteria=[-1, -0.5, 0, 0.5, 1.5], recollection=0.3
    )
    new = brt.SDT().simulate(900, 2, strength=-0.8, criteria=[-1, -0.5, 0, 0.5, 1.5])
    table = pd.concat([old.assign(stimulus=1), new.assign(stimulus=2)], ignore_index=True)
    table["rating"] = 6 - table["response"]
    table["confidence"] = np.array([3, 2, 1, 1, 2, 3])[table["response"]]
    table["response"] = np.where(table["response"] >= 3, 1, 2)
    table["contrast"] = np.tile(["low", "high"], 900)
    table["intensity"] = np.tile([0, 3.2, 6.4, 12.8, 25.6, 51.2], 300)
    table["signed_intensity"] = table["intensity"] * (3 - 2 * table["stimulus"])
    table["item"] = np.where(table["stimulus"] == 2, "new", table["contrast"])
    table["eeg"] = np.random.default_rng(0).normal(size=len(table))
    return table
