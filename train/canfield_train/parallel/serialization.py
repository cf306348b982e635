"""Finding the modules that the user wrote."""

import sys
from types import ModuleType

from canfield_train.ray import _is_user_module


def users_modules() -> set[ModuleType]:
    return set(filter(_is_user_module, list(sys.modules.values())))
