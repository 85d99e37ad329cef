import numpy as np
import pandas as pd

import bayes_rt as brt
from bayes_rt.checks.cell_statistics import CellStatistics, Replications


def test_hazard_of_exponential_rts_is_constant():
    rng = np.random.default_rng(0)
    trial_count = 100_000
    rt = 0.2 + rng.exponential(0.25, trial_count)
    response = rng.random(trial_count) < 0.25
    model = brt.Model(brt.PRW(), pd.DataFrame({"rt": rt, "response": response}))
    cells = CellStatistics(Replications.from_data(model.trials, model.problem), None, None)
    hazards = cells.compute_hazards(0, np.linspace(0.2, 0.6, 9))[0, 0]
    # The total rate of 4 per second is divided between the responses as 3 to 1.
    np.testing.assert_allclose(hazards, np.repeat([[3], [1]], 8, axis=1), rtol=0.1)
