"""Validation of counts and sizes.

The limits lie well above real use. They turn a mistake, such as the wrong column, into an
immediate error instead of exhausted memory.
"""

from numbers import Integral

from bayes_rt.utils.errors import InputError

MAX_TRIALS = 10_000_000
MAX_FILE_BYTES = 2_000_000_000
MAX_RESPONSES = 32
MAX_LEVELS = 200
MAX_FORMULA_CHARACTERS = 1_000
MAX_FORMULA_VARIABLES = 8
MAX_COEFFICIENTS = 400
MAX_DESIGN_ENTRIES = 100_000_000


def validate_count(name: str, value: object, minimum: int = 1) -> None:
    """Raise InputError unless the argument `name` is an integer of at least `minimum`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"`{name}` must be a whole number of at least {minimum}, not {value!r}.")


def validate_limit(limit: int, count: float, description: str, hint: str) -> None:
    """Raise InputError if `count` exceeds `limit`.

    `description` is a plural noun phrase for what was counted, and `hint` states the fix.
    """
    if count > limit:
        raise InputError(
            f"There are {count:,.0f} {description}, and the limit is {limit:,}. {hint}"
        )
