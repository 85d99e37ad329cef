import pytest

import bayes_rt as brt


def test_simulated_accuracy_column_suits_its_model_file(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text("""
        family = "PRW"
        stimulus = "side"
        accuracy = "correct"
        [simulation]
        values = { threshold = 4, t0 = 0.25 }
        cells = [
            { conditions = { side = "right" }, values = { rate = [20, 60] } },
            { conditions = { side = "left" }, values = { rate = [60, 20] } },
        ]
    """)
    trials = brt.Model.from_file(path, brt.simulate(path, seed=1)).trials
    assert (trials.response == trials.correct).mean() > 0.95


def test_quoted_boolean_option_raises(tmp_path):
    path = tmp_path / "model.toml"
    path.write_text('family = "SDT"\noptions = { symmetric = "false" }')
    with pytest.raises(brt.InputError, match="true or false"):
        brt.Model.from_file(path, "unread.csv")
