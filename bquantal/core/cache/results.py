"""Results that take seconds to compute and little room to keep, such as calibrations."""

from collections.abc import Callable
from typing import Any

from bquantal.core.cache import keys
from bquantal.core.cache.programs import usable_folder
from bquantal.core.devices import placement
from bquantal.core.packing import ByValue


def lasting(function: Callable[[ByValue], Any]) -> Callable[[ByValue], Any]:
    """Keep what a pure function returns for later processes, unless a user's code has a part."""

    def kept(argument: ByValue) -> Any:
        folder = usable_folder()
        key = folder and keys.of_own_call((function, argument.key), placement(0).device)
        if not (folder and key):
            return function(argument)
        if (result := folder.load(key)) is None:
            result = function(argument)
            if keys.files_are_as_imported():
                folder.save(key, result)
        return result

    return kept
