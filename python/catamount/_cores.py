"""Core groups: pinned thread pools that models share."""

import operator
from collections.abc import Iterable

from catamount import _core
from catamount._errors import InputError
from catamount._results import GroupStatus


def set_core_groups(sizes: str | Iterable[int]) -> tuple[GroupStatus, ...]:
    """Creates one core group per entry of `sizes`, such as [1, 2, 1] or "1,2,1", on leased cores.

    The groups replace the process's current ones, which must have no models, and take precedence
    over CATAMOUNT_CORE_GROUPS.
    """
    if not isinstance(sizes, str):
        try:
            sizes = ",".join(str(operator.index(size)) for size in sizes)
        except TypeError:
            raise InputError(f"expected sizes like [1, 2, 1]; got {sizes!r}") from None
    _core.set_core_groups(sizes)
    return core_groups()


def core_groups() -> tuple[GroupStatus, ...]:
    """Returns the groups from `set_core_groups` or CATAMOUNT_CORE_GROUPS; by default none."""
    return _core.get_core_groups()
