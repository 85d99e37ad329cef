"""The shipped families and functions by name, for model files and saved fits.

A file can only name what is listed here, so reading one runs no other code.
"""

from collections.abc import Callable, Mapping
from typing import Any

from bayes_rt.families.base import Family
from bayes_rt.families.counter import PoissonCounter, build_exposure_entry
from bayes_rt.families.ddm import DDM
from bayes_rt.families.parameter import Derived, Entry
from bayes_rt.families.prw import PRW
from bayes_rt.families.races import LCA, RTCON, RTCON2, IndependentRace, MaxVsNext
from bayes_rt.families.sdt import SDT, DualProcess
from bayes_rt.families.theory import ebrw, fixed_capacity, spare_capacity, tva
from bayes_rt.utils.errors import InputError, build_unknown_name_error

FAMILIES: dict[str, type[Family]] = {
    family.__name__: family
    for family in (
        PRW,
        RTCON2,
        IndependentRace,
        RTCON,
        LCA,
        MaxVsNext,
        PoissonCounter,
        DDM,
        SDT,
        DualProcess,
    )
}
FUNCTIONS: dict[str, Callable[..., Derived]] = {
    "tva": tva,
    "fixed_capacity": fixed_capacity,
    "spare_capacity": spare_capacity,
    "ebrw": ebrw,
    "exposure": build_exposure_entry,
}

OFF = "off"
"""The entry that switches a parameter off in TOML, which has no None."""
USER_FUNCTION = "own"
"""What a saved fit stores in place of a user's `Derived` function."""


def find_family(name: str) -> type[Family] | None:
    """Return the family of this name, ignoring case, hyphens and underscores."""
    key = name.casefold().replace("_", "").replace("-", "")
    return next((family for known, family in FAMILIES.items() if known.casefold() == key), None)


def build_family(name: str, options: Mapping[str, Any]) -> Family:
    """Instantiate a shipped family, with validated options."""
    family_class = find_family(name)
    if family_class is None:
        raise build_unknown_name_error("family", name, FAMILIES)
    defaults = family_class().options
    for option, value in options.items():
        if option not in defaults:
            raise build_unknown_name_error("option", option, defaults, family_class.__name__)
        if isinstance(defaults[option], bool) and not isinstance(value, bool):
            raise InputError(f"The option {option!r} must be true or false, without quotes.")
    return family_class(**options)


def decode_entry(name: str, data: Any) -> Entry:
    """Convert TOML or JSON data to the entry of the parameter `name`."""
    if not isinstance(data, Mapping):
        return None if data is False or data == OFF else data
    arguments = dict(data)
    function = arguments.pop("function", None)
    if not isinstance(function, str) or function not in FUNCTIONS:
        raise build_unknown_name_error("function", function, FUNCTIONS, f"the entry for {name!r}")
    try:
        return FUNCTIONS[function](**arguments)
    except TypeError as error:
        raise InputError(f"The entry for {name!r} has the wrong arguments: {error}.") from error


def encode_entry(entry: Entry) -> Any:
    """Invert `decode_entry`. A user's function becomes a placeholder."""
    if isinstance(entry, Derived):
        return entry.recipe or {"function": USER_FUNCTION}
    return entry
