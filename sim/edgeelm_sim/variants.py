"""Named plants. Each adds one flaw of real arms to a plain one, so that its effect shows."""

from dataclasses import replace
from typing import Any

from edgeelm.errors import InputError
from edgeelm_sim.settings import Scenario

_GENTLE: dict[str, dict[str, Any]] = {
    "physics": {
        "presliding": 5e-4,
        "load_friction": 0.0,
        "backlash": 0.0,
        "elasticity": 0.0,
        "current_lag": 0.0,
        "adds_gravity": False,
    },
    "sensing": {"encoder_side": "motor", "torque_side": "motor"},
}


def _sticking(torque_side: str = "motor", **physics: Any) -> dict[str, dict[str, Any]]:
    return {
        "physics": _GENTLE["physics"] | {"presliding": 0.0} | physics,
        "sensing": _GENTLE["sensing"] | {"torque_side": torque_side},
    }


VARIANTS = {
    "gentle": _GENTLE,
    "sticking": _sticking(),
    "load_friction": _sticking(load_friction=0.1),
    "current_lag": _sticking(current_lag=0.003),
    "elastic": _sticking(elasticity=0.01),
    "backlash": _sticking(backlash=0.002),
    "link_torque": _sticking(torque_side="link"),
    "adds_gravity": _sticking(adds_gravity=True),
    "worn": _sticking(load_friction=0.1, current_lag=0.003, elasticity=0.01, backlash=0.002),
}


def settings_of(name: Any) -> dict[str, dict[str, Any]]:
    """What a variant sets in the tables `physics` and `sensing`."""
    if not isinstance(name, str) or name not in VARIANTS:
        raise InputError(f"variant must be one of {', '.join(VARIANTS)}; got {name!r}.")
    return VARIANTS[name]


def variant(scenario: Scenario | str, name: str) -> Scenario:
    """A scenario, or a robot's default one, on the named plant. Its other settings stay."""
    scenario = scenario if isinstance(scenario, Scenario) else Scenario(scenario)
    tables = settings_of(name).items()
    return replace(scenario, **{key: replace(getattr(scenario, key), **new) for key, new in tables})
