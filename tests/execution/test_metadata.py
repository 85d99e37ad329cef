import json

from bayes_rt.execution.metadata import FitMetadata


def test_merge_overrides_fields_and_accumulates_messages():
    first = FitMetadata(method="mcmc", seed=3, tune=100, notes=("a",))
    merged = first.merge(FitMetadata(tune=200, notes=("b",), errors=("c",)))
    assert merged == FitMetadata(method="mcmc", seed=3, tune=200, notes=("a", "b"), errors=("c",))


def test_dict_has_the_stored_keys_and_round_trips_through_json():
    metadata = FitMetadata(method="smc", likelihood_error=0.5, notes=("a",), errors=("b",))
    data = json.loads(json.dumps(metadata.to_dict()))
    assert data["remarks"] == ["a"]
    assert data["faults"] == ["b"]
    assert "tolerance" not in data
    assert FitMetadata.from_dict(data) == metadata
