"""The exception for invalid input, and helpers for its messages."""

import difflib
from collections.abc import Iterable

_MAX_LISTED_NAMES = 20  # Keeps a message to a few lines.


class InputError(ValueError):
    """Raised for invalid data, model specifications, arguments and files.

    The message names the cause and the fix. The `bayes-rt` command prints it without a traceback
    and exits with status 2.

    Examples
    --------
    >>> import bayes_rt as brt
    >>> try:
    ...     brt.Model(brt.DDM(), {"rt": [0.5, 0.7], "key": ["left", "right"]})
    ... except brt.InputError as error:
    ...     print(error)
    There is no column 'response' in the data. Choose from: 'rt', 'key'.
    """


def format_names(names: Iterable[object]) -> str:
    """Quote and join names for a message, truncating a long list."""
    quoted = [repr(str(name)) for name in names]
    ellipsis = ", ..." if len(quoted) > _MAX_LISTED_NAMES else ""
    return ", ".join(quoted[:_MAX_LISTED_NAMES]) + ellipsis


def build_unknown_name_error(
    kind: str, name: object, valid_names: Iterable[object], location: str = ""
) -> InputError:
    """Build the error for an unknown name, suggesting the closest valid one.

    Parameters
    ----------
    kind : str
        What the name denotes, such as "column".
    name : object
        The unknown name.
    valid_names : iterable
        The alternatives to list.
    location : str, optional
        Where the name was searched for, such as a file's path.
    """
    name_by_key = {str(valid).casefold(): str(valid) for valid in valid_names}
    closest = difflib.get_close_matches(str(name).casefold(), name_by_key, n=1)
    hint = f" Did you mean {name_by_key[closest[0]]!r}?" if closest else ""
    scope = f" in {location}" if location else ""
    choices = format_names(name_by_key.values()) or "nothing"
    return InputError(f"There is no {kind} {str(name)!r}{scope}.{hint} Choose from: {choices}.")
