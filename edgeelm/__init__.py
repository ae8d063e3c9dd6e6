"""Learn a robot's dynamics on the robot."""

import importlib
from typing import TYPE_CHECKING, Any

from edgeelm.errors import EdgeELMError

if TYPE_CHECKING:
    from edgeelm import jit
    from edgeelm.models.arm import ArmModel, Compensator
    from edgeelm.models.base import load
    from edgeelm.models.belm.model import BELM
    from edgeelm.models.narx.model import NARX
    from edgeelm.models.online.oselm import OSELM
    from edgeelm.models.online.rls import RLS
    from edgeelm.models.servo import ServoModel

__all__ = [
    "BELM",
    "NARX",
    "OSELM",
    "RLS",
    "ArmModel",
    "Compensator",
    "EdgeELMError",
    "ServoModel",
    "jit",
    "load",
]

# Numba takes a third of a second to import, which `edgeelm --help` should not pay.
_HOMES = {
    "ArmModel": "models.arm",
    "BELM": "models.belm.model",
    "Compensator": "models.arm",
    "NARX": "models.narx.model",
    "OSELM": "models.online.oselm",
    "RLS": "models.online.rls",
    "ServoModel": "models.servo",
    "load": "models.base",
}


def __getattr__(name: str) -> Any:
    if name == "jit":
        return importlib.import_module("edgeelm.jit")
    if name not in _HOMES:
        raise AttributeError(f"module 'edgeelm' has no attribute {name!r}")
    return getattr(importlib.import_module(f"edgeelm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
