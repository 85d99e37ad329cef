import pandas as pd
import pytest

from bayes_rt import InputError
from tests.support import build_prior_fit, build_prw_model


def test_predict_creates_one_subject_per_between_subject_level(two_choice_trials):
    model = build_prw_model(
        two_choice_trials, parameters={"t0": "group"}, labels={"level": {"easy": "simple"}}
    )
    fit = build_prior_fit(model)
    design = pd.DataFrame({"group": ["old", "young"], "level": "easy", "stimulus": "left"})
    assert fit.predict(design, draws=1)["subject"].nunique() == 2
    with pytest.raises(InputError, match="varies within one"):
        fit.predict(design.assign(subject="s0"))


@pytest.mark.filterwarnings("ignore:Not converged")
def test_contrast_preserves_all_levels_of_a_numeric_factor(two_choice_trials):
    data = two_choice_trials.assign(contrast=two_choice_trials.index % 14)
    fit = build_prior_fit(build_prw_model(data, parameters={"t0": "C(contrast) + level"}))
    assert fit.contrast("t0", "level")["contrast"].tolist() == list(range(14))
