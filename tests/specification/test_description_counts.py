from tests.support import build_choice_trials, build_ddm_model


def test_description_counts_selections_and_responses():
    trials = build_choice_trials()
    description = str(build_ddm_model(trials, drop={"subject": "s3"}))
    assert "drop subject = 's3': 48 rows" in description
    for label, count in trials.query("subject != 's3'")["response"].value_counts().items():
        assert f"{label}: {count} trials" in description
