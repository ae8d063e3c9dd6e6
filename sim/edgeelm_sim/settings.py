"""What a scenario can say. Each class is one table of a scenario file, and checks its values."""

# The helpers below return dataclass fields, which ruff cannot see.
# ruff: noqa: RUF009

import math
from collections.abc import Callable, Sequence
from dataclasses import MISSING, dataclass, field, fields
from numbers import Integral, Real
from typing import Any

from edgeelm.errors import InputError

PerJoint = float | Sequence[float] | None
FOREVER = 1e9


def _rule(default: Any, expected: str, accepts: Callable[[Any], bool]) -> Any:
    return field(default=default, metadata={"expected": expected, "accepts": accepts})


def _within(value: Any, low: float, high: float, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool) and low <= value <= high  # type: ignore[operator]


def _number(default: Any, low: float, high: float) -> Any:
    return _rule(default, f"a number from {low:g} to {high:g}", lambda v: _within(v, low, high))


def _whole(default: Any, low: int) -> Any:
    expected = f"a whole number, {low} or more"
    return _rule(default, expected, lambda v: _within(v, low, math.inf, Integral))


def _numbers(default: Any, low: float, high: float, lengths: Sequence[int] = ()) -> Any:
    def accepts(value: Any) -> bool:
        values = list(value) if hasattr(value, "__iter__") else [value]
        fits = len(values) in lengths if lengths else bool(values)
        return fits and all(_within(v, low, high) for v in values)

    count = (
        " or ".join(map(str, lengths)) + " numbers" if lengths else "one number, or one a joint,"
    )
    return _rule(default, f"{count} from {low:g} to {high:g}", accepts)


def _choice(default: Any, *options: str) -> Any:
    return _rule(default, f"one of {', '.join(options)}", lambda v: v in options)


def _flag(default: bool) -> Any:
    return _rule(default, "true or false", lambda v: isinstance(v, bool))


class _Checked:
    def __post_init__(self) -> None:
        for spec in fields(self):  # type: ignore[arg-type]
            value = getattr(self, spec.name)
            unset = value is None and spec.default is None
            if spec.metadata and not unset and not spec.metadata["accepts"](value):
                raise InputError(f"{spec.name} must be {spec.metadata['expected']}; got {value!r}.")


@dataclass(frozen=True, kw_only=True)
class Limits(_Checked):
    """Bounds on planned motion [rad or m, and seconds]. Those left out come from the robot file."""

    lower: PerJoint = _numbers(None, -1e3, 1e3)
    upper: PerJoint = _numbers(None, -1e3, 1e3)
    speed: PerJoint = _numbers(None, 1e-4, 100)
    acceleration: PerJoint = _numbers(None, 1e-4, 1e4)


@dataclass(frozen=True, kw_only=True)
class Physics(_Checked):
    """How the true arm differs from its robot file. Values left out are sized to the arm.

    Attributes:
        build: Seeds the differences. Another number is another arm of the same type.
        model_error: Relative standard deviation of masses and inertias about the file's.
        coulomb: Sliding friction [Nm or N].
        viscous: Friction for each unit of speed [Nm s/rad or N s/m].
        stiction: Breakaway friction over sliding friction.
        stribeck_speed: Speed at which friction has mostly fallen to its sliding level [rad/s].
        presliding: Distance over which friction builds up after a reversal [rad]. At 0, a joint
            truly sticks until it breaks away.
        load_friction: More sliding friction, as a share of the torque that the gear carries;
            by default 0.05, unless the joint has no Coulomb friction.
        backlash: The whole play between motor and link [rad or m].
        elasticity: How far the gear twists under a torque of the drive's size [rad or m].
        current_lag: Time constant with which the motor's torque follows the command [s].
        end_stops: Whether the links stop dead at the ends of the robot file's range.
        adds_gravity: Whether firmware adds the robot file's gravity to every command.
        rotor_inertia: As seen from the joint [kg m^2 or kg].
        ripple: Amplitude of the torque ripple [Nm or N].
        torque_limit: Where the drive saturates [Nm or N].
        warm_drop: Share of its friction that a fully warm joint has lost.
        warm_seconds: Time constant of warming up and cooling down [s].
    """

    build: int = _whole(0, 0)
    model_error: float = _number(0.05, 0, 0.3)
    coulomb: PerJoint = _numbers(None, 0, 1e6)
    viscous: PerJoint = _numbers(None, 0, 1e6)
    stiction: float = _number(1.3, 1, 5)
    stribeck_speed: float = _number(0.02, 1e-4, 10)
    presliding: float = _number(0.0, 0, 1)
    load_friction: PerJoint = _numbers(None, 0, 0.5)
    backlash: PerJoint = _numbers(0.0, 0, 0.5)
    elasticity: PerJoint = _numbers(0.003, 0, 1)
    current_lag: float = _number(1e-3, 0, 1)
    end_stops: bool = _flag(True)
    adds_gravity: bool = _flag(False)
    rotor_inertia: PerJoint = _numbers(None, 0, 1e6)
    ripple: PerJoint = _numbers(None, 0, 1e6)
    torque_limit: PerJoint = _numbers(None, 1e-6, 1e9)
    warm_drop: float = _number(0.15, 0, 0.9)
    warm_seconds: float = _number(900.0, 0.1, FOREVER)


@dataclass(frozen=True, kw_only=True)
class Sensing(_Checked):
    """The sensors' flaws. Noise and jitter are standard deviations.

    Attributes:
        encoder_side: Whether position and velocity are the motor's or the link's.
        torque_side: Whether torque is the motor's, as from its current, or the link's, as from a
            sensor after the gear, which feels neither friction nor the rotor.
        encoder_step: One count [rad or m]; the default is 19 bits a turn.
        position_noise: Added before quantisation [rad or m].
        velocity_noise: [rad/s or m/s].
        torque_noise: [Nm or N]; the default is 0.2% of each drive's size.
        delay: Age of a sample when it arrives, rounded to whole ticks [s].
        jitter: Error of the timestamps, which stay in order [s].
        dropouts: Chance that a sample is lost.
    """

    encoder_side: str = _choice("motor", "motor", "link")
    torque_side: str = _choice("motor", "motor", "link")
    encoder_step: PerJoint = _numbers(2 * math.pi / 2**19, 0, 1)
    position_noise: PerJoint = _numbers(3e-6, 0, 1)
    velocity_noise: PerJoint = _numbers(1e-3, 0, 10)
    torque_noise: PerJoint = _numbers(None, 0, 1e6)
    delay: float = _number(1e-3, 0, 1)
    jitter: float = _number(2e-5, 0, 1)
    dropouts: float = _number(1e-4, 0, 0.9)


@dataclass(frozen=True)
class Motion(_Checked):
    """One stretch of the path. It starts and ends at rest in the middle of the limits.

    Attributes:
        kind: How the arm moves.
        seconds: How long the stretch lasts.
        pace: Share of the speed and acceleration limits to use.
        seed: Gives the same path wherever it appears. Without it the path is new each time.
        kg: What `pick_and_place` carries from one place to the other.
    """

    kind: str = _choice(MISSING, "wander", "point_to_point", "pick_and_place", "excitation", "park")
    seconds: float = _number(MISSING, 0.1, FOREVER)
    pace: float = _number(1.0, 0.01, 1)
    seed: int | None = _whole(None, 0)
    kg: float = _number(0.0, 0, 1e4)


@dataclass(frozen=True, kw_only=True)
class Event(_Checked):
    """Something that happens `at` a time [s], and again `every` so many seconds if that is set."""

    at: float = _number(MISSING, 0, FOREVER)
    every: float | None = _number(None, 0.01, FOREVER)


@dataclass(frozen=True, kw_only=True)
class Payload(Event):
    """From now on the tool holds `kg`, at an `offset` [m] in the base's axes at q = 0."""

    kg: float = _number(MISSING, 0, 1e4)
    offset: Sequence[float] = _numbers((0.0, 0.0, 0.0), -10, 10, [3])


@dataclass(frozen=True, kw_only=True)
class Push(Event):
    """A `force` [N] on the tool: a vector in the base's axes, or a size in a random direction."""

    force: float | Sequence[float] = _numbers(MISSING, -1e5, 1e5, [1, 3])
    seconds: float = _number(0.3, 1e-3, FOREVER)


@dataclass(frozen=True, kw_only=True)
class Drift(Event):
    """Over `seconds`, friction moves steadily to `friction` times its original level."""

    friction: PerJoint = _numbers(MISSING, 0, 10)
    seconds: float = _number(0.0, 0, FOREVER)


@dataclass(frozen=True, kw_only=True)
class Brake(Event):
    """For `seconds`, the drive of one `joint` (from 1; all if left out) is off and braked."""

    seconds: float = _number(MISSING, 1e-3, FOREVER)
    joint: int | None = _whole(None, 1)


@dataclass(frozen=True, kw_only=True)
class HardStop(Event):
    """For `seconds`, one `joint` (from 1; all if left out) can go no further the way it went."""

    seconds: float = _number(MISSING, 1e-3, FOREVER)
    joint: int | None = _whole(None, 1)


@dataclass(frozen=True, kw_only=True)
class Fault(Event):
    """A sensor fault, for `seconds` and at least one sample.

    A `dropout` loses whole samples. The other kinds make one `signal` of one `joint` (from 1; all
    if left out) read `nan`, stay `stuck`, read the `value` `size`, be `clipped` to +-`size`, carry
    an `offset` of `size`, or be `drifting` by `size` each second.
    """

    kind: str = _choice(
        MISSING, "dropout", "nan", "stuck", "value", "clipped", "offset", "drifting"
    )
    seconds: float = _number(0.0, 0, FOREVER)
    signal: str = _choice("tau", "q", "qd", "tau")
    joint: int | None = _whole(None, 1)
    size: float = _number(1.0, -1e300, 1e300)


def _is_names(value: Any) -> bool:
    return isinstance(value, list | tuple) and all(isinstance(name, str) for name in value)


@dataclass(frozen=True)
class Scenario(_Checked):
    """An arm, how it moves, and what happens to it.

    Attributes:
        robot: arm2, arm6, arm7, or the path of a URDF or MJCF file.
        joints: The joints to drive; by default the main chain without its fingers.
        seconds: How long to run; by default the length of `motion`.
        rate: Control and sample rate [Hz].
        bandwidth: Of the PD feedback [Hz]; by default 4, or less if the loop is slow.
        motion: Stretches of path, played in order and then again.
    """

    robot: str = _rule(MISSING, "a name or a path", lambda v: isinstance(v, str))
    joints: Sequence[str] | None = _rule(None, "a list of names", _is_names)
    seconds: float | None = _number(None, 0.01, FOREVER)
    rate: float = _number(1000.0, 50, 20_000)
    bandwidth: float | None = _number(None, 0.01, 1000)
    limits: Limits = field(default_factory=Limits)
    physics: Physics = field(default_factory=Physics)
    sensing: Sensing = field(default_factory=Sensing)
    motion: Sequence[Motion] = (Motion("wander", 20.0), Motion("point_to_point", 10.0)) * 2
    events: Sequence[Event] = ()

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.motion:
            raise InputError("motion is empty. Give at least one stretch, or leave it out.")

    def ticks(self, seconds: float | None = None) -> int:
        """How many ticks `seconds` take; by default, the whole scenario."""
        if seconds is None:
            seconds = self.seconds or sum(stretch.seconds for stretch in self.motion)
        if not _within(seconds, 1 / self.rate, FOREVER):
            raise InputError(
                f"seconds must be from {1 / self.rate:g} to {FOREVER:g}; got {seconds}."
            )
        return round(seconds * self.rate)
