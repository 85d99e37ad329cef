"""Flag subjects whose data may impair a fit. No trial is excluded."""

import numpy as np
from scipy.special import bdtrc

from bayes_rt.trials.table import Trials
from bayes_rt.utils.errors import format_names

# With fewer trials, shrinkage towards the group dominates a subject's estimates.
_MIN_TRIAL_COUNT = 40
# A faster response is unlikely to depend on the stimulus.
_FAST_GUESS_SECONDS = 0.15
# A few fast guesses are normal, and the lapse component accounts for them.
_MAX_FAST_GUESS_FRACTION = 0.05
# The significance level of the one-sided binomial test of accuracy against chance.
_ACCURACY_ALPHA = 0.05


def screen_subjects(trials: Trials) -> list[str]:
    """Return one note for each subject with few trials, guessing or an unused response."""
    response_count = len(trials.responses)
    trial_counts = np.bincount(trials.subject)
    fast_fractions = np.bincount(trials.subject, trials.rt < _FAST_GUESS_SECONDS) / trial_counts
    is_answered = trials.response >= 0
    is_used = np.zeros((len(trials.subjects), response_count), bool)
    is_used[trials.subject[is_answered], trials.response[is_answered]] = True
    correct_counts = None
    if trials.correct is not None:
        correct_counts = np.bincount(trials.subject, trials.response == trials.correct)

    notes = []
    for index, subject in enumerate(trials.subjects):
        trial_count = trial_counts[index]
        problems = []
        if trial_count < _MIN_TRIAL_COUNT:
            problems.append(f"only {trial_count} trials, so estimates shrink towards the group")
        elif correct_counts is not None:
            p_value = bdtrc(correct_counts[index] - 1, trial_count, 1 / response_count)
            if p_value > _ACCURACY_ALPHA:
                accuracy = correct_counts[index] / trial_count
                problems.append(f"accuracy of {accuracy:.0%}, not above chance")
        if fast_fractions[index] > _MAX_FAST_GUESS_FRACTION:
            problems.append(
                f"{fast_fractions[index]:.0%} fast guesses (under {_FAST_GUESS_SECONDS:g} s)"
            )
        if unused := [trials.responses[code] for code in np.flatnonzero(~is_used[index])]:
            problems.append(f"never responds {format_names(unused)}")
        if problems:
            notes.append(f"Subject {subject}: {'; '.join(problems)}.")
    return notes
