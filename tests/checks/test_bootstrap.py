import numpy as np
import pandas as pd
import pytest

import bayes_rt as brt


def test_bootstrap_interval_includes_subject_and_trial_variance():
    rng = np.random.default_rng(0)
    subject_count = 40
    trial_count = 200
    accuracy = rng.uniform(0.6, 0.9, subject_count).repeat(trial_count)
    data = pd.DataFrame({"subject": np.arange(subject_count).repeat(trial_count), "stimulus": 1})
    data["rt"] = rng.uniform(0.4, 0.8, len(data))
    data["response"] = (rng.random(len(data)) < accuracy).astype(int)

    table = brt.Model(brt.PRW(), data, stimulus="stimulus").bootstrap(seed=1)

    row = table.query("outcome == 'correct' and quantile == 0.5").iloc[0]
    proportions = data.groupby("subject")["response"].mean()
    variance = proportions.var(ddof=0) + (proportions * (1 - proportions)).mean() / trial_count
    interval_width = row["response_share_upper"] - row["response_share_lower"]
    median_rts = data.query("response == 1").groupby("subject")["rt"].median()
    assert row["response_share"] == pytest.approx(proportions.mean())
    assert interval_width == pytest.approx(2 * 1.96 * np.sqrt(variance / subject_count), rel=0.1)
    assert row["rt"] == pytest.approx(median_rts.mean())
    assert row["rt_lower"] < 0.6 < row["rt_upper"]
