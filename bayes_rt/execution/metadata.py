"""What a run records about itself. It is saved with the fit, and `Fit.facts` is a view of it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Any

_KEY_BY_FIELD = {"notes": "remarks", "errors": "faults"}
"""Where a key of `Fit.facts`, and so of a saved fit, differs from its field's name."""


@dataclass(frozen=True)
class FitMetadata:
    """A field is None where it does not apply to the backend."""

    method: str = ""
    sampler: str = ""
    """The algorithm, in words for a methods paragraph."""
    seed: int = 0
    tune: int | None = None
    """The warm-up iterations that each chain ran."""
    seconds: float | None = None
    versions: Mapping[str, str] | None = None
    notes: tuple[str, ...] = ()
    """Sentences that the verdict appends."""
    errors: tuple[str, ...] = ()
    """Reasons, besides the chains' diagnostics, why the fit is not converged."""
    warmup_resets: list[dict[str, int]] | None = None
    numerical_accuracy: list[dict[str, float]] | None = None
    likelihood_error: float | None = None
    """How far a surrogate likelihood may shift the summed elpd, in nats."""
    likelihood_error_per_trial: float | None = None
    simulated_trials: int | None = None
    tolerance: float | None = None
    """ABC's final tolerance, in posterior SDs."""
    effective_particles: float | None = None

    def merge(self, other: FitMetadata) -> FitMetadata:
        """Add the fields that `other` sets. Notes and errors accumulate."""
        defaults = vars(FitMetadata())
        changes = {name: value for name, value in vars(other).items() if value != defaults[name]}
        changes["notes"] = self.notes + other.notes
        changes["errors"] = self.errors + other.errors
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that apply, as JSON data."""
        return {
            _KEY_BY_FIELD.get(name, name): list(value) if isinstance(value, tuple) else value
            for name, value in asdict(self).items()
            if value is not None
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> FitMetadata:
        """Invert `to_dict`."""
        fields = dict(data)
        for name, key in _KEY_BY_FIELD.items():
            fields[name] = tuple(fields.pop(key, ()))
        return cls(**fields)
