"""The parameters and default priors of the races, in Ratcliff and Starns's (2013) units."""

from dataclasses import replace

import numpy as np

from bayes_rt.families import ratings
from bayes_rt.families.links import LOG, SOFTMAX
from bayes_rt.families.parameter import ACCUMULATOR, MATCH, Parameter, Prior

_DRIFT = Parameter(
    "drift",
    SOFTMAX,
    Prior(0.0, 1.0, subject_sd=0.3, effect_sd=0.7, match_mean=0.6),
    per_response=True,
    default=MATCH,
)
_DRIFT_SD = Parameter("drift_sd", LOG, Prior(-2.8, 0.7, subject_sd=0.4), off=0.0)

FRONT_END_PARAMETERS = {
    "confidence": (ratings.STRENGTH, replace(ratings.STRENGTH_SD, off=0.0), ratings.CRITERIA),
    "drift": (_DRIFT, _DRIFT_SD),
}
"""The parameters that determine the drifts, by the option `front_end`."""

THRESHOLD = Parameter(
    "threshold",
    LOG,
    Prior(0.6, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.2),
    per_response=True,
    default=ACCUMULATOR,
    allows_match=False,
)
LEAD_THRESHOLD = Parameter(
    "threshold", LOG, Prior(0.0, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.2)
)
LEAK = Parameter("leak", LOG, Prior(-2.3, 1.0), off=0.0)
INHIBITION = Parameter("inhibition", LOG, Prior(-2.5, 1.0), off=0.0)

DEFAULT_NOISE = 0.1
"""The conventional value, which identifies the scale of the evidence."""
SCALE_PARAMETERS = (
    Parameter(
        "drift_scale", LOG, Prior(-3.2, 0.7, subject_sd=0.4, effect_sd=0.3, effect_subject_sd=0.2)
    ),
    Parameter(
        "noise",
        LOG,
        Prior(-2.3, 0.5, subject_sd=0.3, effect_sd=0.3, effect_subject_sd=0.2),
        default=DEFAULT_NOISE,
    ),
    Parameter(
        "threshold_range",
        LOG,
        Prior(-0.5, 0.7, subject_sd=0.4, effect_sd=0.3, effect_subject_sd=0.2),
        off=0.0,
    ),
)
"""The parameters that every race has, after those of its front end and its decision rule."""

THRESHOLD_RANGE_EDGES = np.exp(
    [-16, -10, -6, -4.5, *np.arange(-3.5, -1.5, 0.4), *np.arange(-1.5, 1.6, 0.15), 2, 3, 5, 9]
)
"""Bin edges for the profile likelihood of `threshold_range`.

The range acts through its square, so on the log scale its likelihood is flat for small values
and then falls steeply. The bins are narrowest where it falls.
"""
