import pandas as pd
import pytest
from typer.testing import CliRunner

from bayes_rt.cli.main import app

MODEL_FILE = 'family = "DDM"\nstimulus = "stimulus"\n[parameters]\nt0 = 0.1\nstart = 0.5\nlapse = 0'


@pytest.mark.slow
def test_recover_command_extends_and_replaces_study(two_choice_trials, tmp_path):
    data_path = tmp_path / "trials.csv"
    model_path = tmp_path / "model.toml"
    output_directory = tmp_path / "out"
    trials = two_choice_trials.query("subject == 's0'").drop(columns="subject")
    trials.to_csv(data_path, index=False)
    model_path.write_text(MODEL_FILE)

    def run_recover(options):
        command = (
            f"recover {data_path} --model {model_path} --out {output_directory} "
            f"--draws 50 --tune 30 --cores 1 {options}"
        )
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
        return pd.read_csv(output_directory / "replicates.csv")

    original = run_recover("--replicates 2")
    extended = run_recover("--replicates 3 --overwrite")
    pd.testing.assert_frame_equal(extended.query("replicate < 3"), original)
    replaced = run_recover("--replicates 1 --trials 40 --overwrite")
    assert set(replaced["replicate"]) == {1}
    assert (output_directory / "recovery_subject.png").stat().st_size > 10_000
