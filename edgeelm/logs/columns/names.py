"""What one column's name says about it."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from urllib.parse import unquote

from edgeelm.errors import LogError
from edgeelm.logs.columns.units import EXACT, scale_of, signal_of, split_unit

# Each signal's usual words, then those that yield to them (Franka logs both q and theta), then
# those that count only where a name has no other (`encoder_speed` is a speed).
_VOCABULARY = {
    "q": (
        "q pos position positions angle angles qpos jointpos",
        "theta ang",
        "encoder enc counts ticks deg degrees",
    ),
    "qd": ("qd dq qdot vel velocity velocities qvel jointvel", "speed omega dtheta thetadot"),
    "qdd": ("qdd ddq qddot acc accel acceleration accelerations qacc", "ddtheta thetaddot"),
    "tau": ("tau torque torques effort efforts trq", "moment eff", "load"),
    "current": ("current currents", "cur curr", "amps pwm duty"),
}
PWM = "PWM"
_IMPLIED_UNITS = {"pwm": PWM, "duty": PWM}
SIGNAL_WORDS = {
    word: (signal, rank)
    for signal, groups in _VOCABULARY.items()
    for rank, group in enumerate(groups)
    for word in group.split()
}
_MEASURED = re.compile(r"act(ual)?|meas(ured)?|msr|present|feedback|fb|real|current")
_COMMANDED = re.compile(r"target|des(ired)?|d|cmd|command(s|ed)?|ref(erence)?|goal|set(point)?|sp")
_DERIVED = re.compile(r"err(or)?|ext(ernal)?|limits?|max|min|gain|pred(icted)?|deviation|std")
_NOT_A_JOINT = re.compile(rf"[xyz]|tcp|tool|ee|cartesian|imu|trajectory|points|{_DERIVED.pattern}")
_FILLER = re.compile(r"joints?|jnt|j|axis|motor|link|field|data|states?|angular|count|val(ue)?")
LONG_NAMES = {"q": "position", "qd": "velocity", "qdd": "acceleration", "tau": "effort"}
RECEIVED = "received"  # by a serial monitor
_CLOCKS = (
    *("t", "time", "timestamp", "stamp", "times", "timestamps", "tout", "simtime", "elapsed"),
    *("elapsedtime", "timeelapsed", "seconds", "secs", "sec", "millis", "ms", "micros", "us"),
    *("milliseconds", "microseconds", "currenttime", "datetime", "fieldheaderstamp", RECEIVED),
)
_CLOCK_UNITS = {"seconds": "s"} | dict.fromkeys(("millis", "milliseconds", "ms"), "ms")
_CLOCK_UNITS |= dict.fromkeys(("micros", "microseconds", "us"), "us")
WORD = re.compile(r"[A-Z]+(?=[A-Z][a-z]{2})|[A-Z][a-z]+|[A-Z]+|[^\W\d_A-Z]+|\d{1,9}")


@dataclass(frozen=True)
class Meaning:
    """A name's reading. Of two columns for one signal of one joint, the lower `rank` is used.

    An `exact` joint is spelled as `write_joints` was given it, and is in the order given.
    """

    signal: str
    joint: int | str | None = None
    rank: int = 0
    unit: str = ""
    topic: str = ""
    commanded: bool = False
    exact: bool = False

    @property
    def is_last_resort(self) -> bool:
        """Whether the name has only a word of the vocabulary's third kind."""
        return self.signal != "t" and self.rank in (5, 6)


def fold(name: str) -> str:
    """`name` without letter case, spaces or punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


def joint_key(name: str) -> str:
    """The same for `Elbow`, `elbow_joint` and `joint elbow`."""
    return fold(name).replace("joint", "")


def joint_number(name: str) -> int | None:
    """The number of a joint that is called nothing more than `3`, `J3` or `joint_3`."""
    found = re.fullmatch(r"(?:joint|axis|j|a|q)*(\d{1,9})", fold(name))
    return int(found[1]) if found else None


def by_number(names: Sequence[str]) -> list[str]:
    """Names that differ only in their numbers, in the order of those; others as they are."""
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:
        return list(names)
    return sorted(names, key=lambda name: [int(part) for part in re.findall(r"\d{1,9}", name)])


def listed(names: Sequence[str], most: int = 40) -> str:
    """Names for a message, cut short when there are many."""
    shown = ", ".join(repr(name[:120])[1:-1] for name in names[:most])
    return shown + (f" and {len(names) - most} more" if len(names) > most else "")


def find(names: Sequence[str], wanted: str) -> int | None:
    """The column called `wanted`, in any letter case and with or without its unit."""
    bare, unit = split_unit(wanted)
    for same in (
        lambda name: name == wanted,
        lambda name: name.casefold() == wanted.strip().casefold(),
        lambda name: split_unit(name)[0].casefold() == wanted.strip().casefold(),
        lambda name: _same_but_for_spelling(name, bare, unit),
    ):
        found = [index for index, name in enumerate(names) if same(name)]
        if len(found) > 1:
            raise LogError(
                f"{wanted!r} fits columns {listed([f'{i + 1} ({names[i]})' for i in found])}. "
                'Name one by its number, as in --columns "NAME=2".'
            )
        if found:
            return found[0]
    return None


def _same_but_for_spelling(name: str, bare: str, unit: str) -> bool:
    its_bare, its_unit = split_unit(name)
    units_agree = not unit or not its_unit or fold(unit) == fold(its_unit)
    return units_agree and fold(its_bare) == fold(bare) != ""


def choose_topic(topics: Sequence[str], wanted: str | None) -> str:
    """The topic that the user names, the only one, or the usual one."""
    if wanted is not None:
        found = [topic for topic in topics if topic.strip("/") == wanted.strip("/")]
    else:
        found = [topic for topic in topics if len(topics) == 1 or topic == "/joint_states"]
    if not found:
        raise LogError(
            f"Joint states are on these topics: {listed(topics)}. "
            f'Choose one, as in --columns "topic={topics[0]}".'
        )
    return found[0]


def read_name(name: str, unit: str = "") -> Meaning | None:
    """The signal and joint that `name` stands for, or None. `unit` is one stated elsewhere."""
    if exact := EXACT.fullmatch(name):
        return Meaning(exact[1], unquote(exact[2]), 0, unit, exact=True)
    # A matrix's columns are numbered after its name, unit and all: `vel_deg_per_s2` is a speed.
    if numbered := re.fullmatch(r"(.{1,300}?)[_ .\[]?(\d{1,9})\]?", name):
        bare, own_unit = split_unit(numbered[1])
        meaning = _read_bare(f"{bare}_{numbered[2]}", own_unit) if own_unit else None
        if meaning and meaning.signal != "prior" and scale_of(own_unit, meaning.signal):
            return meaning
    bare, own_unit = split_unit(name)
    meaning = _read_bare(bare, own_unit or unit)
    if meaning and meaning.signal != "t" and own_unit == "s" == name.rstrip()[-1]:
        return _read_bare(name.strip(), unit)  # Yaskawa's first joint, and no unit
    return meaning


def _read_bare(bare: str, unit: str) -> Meaning | None:
    if (clock := fold(bare)) in _CLOCKS:
        return Meaning("t", None, _CLOCKS.index(clock), unit or _CLOCK_UNITS.get(clock, ""))
    if own := re.fullmatch(r"(q|qd|qdd|tau|prior)[_ .\[]?(\d{1,9})\]?", bare.lower()):
        return Meaning(own[1], int(own[2]), 0, unit)
    return _read_path(bare, unit) if "/" in bare else _read_words(bare, unit, "")


def _words(text: str) -> list[str]:
    return [word.lower() for word in WORD.findall(text)]


def is_qualifier(word: str, measured: bool = True) -> bool:
    """Whether a word marks a signal as a command or as worked out; or as `measured`."""
    kinds = (_COMMANDED, _DERIVED, _MEASURED) if measured else (_COMMANDED, _DERIVED)
    return any(kind.fullmatch(word) for kind in kinds)


def names_no_joint(text: str) -> bool:
    """Whether a part of a name shows that it is about a command, a tool or the like."""
    return _is_command(text) or any(map(_NOT_A_JOINT.fullmatch, _words(text)))


def _is_command(topic: str) -> bool:
    return any(_COMMANDED.fullmatch(word) or word == "trajectory" for word in _words(topic))


def _read_path(path: str, unit: str) -> Meaning | None:
    """Read `elbow/position`, or `/topic/elbow/position` and its older forms."""
    *parents, before, last = path.split("/")
    for word, joint in ((last, before), (before, last)):
        if SIGNAL_WORDS.get(word.lower(), ("", 2))[1] < 2 and joint:
            signal, rank = SIGNAL_WORDS[word.lower()]
            if not path.startswith("/"):
                return Meaning(signal, "/".join([*parents, joint]), rank, unit)
            if last in ("x", "y", "z"):
                return None
            topic = "/".join(parents)
            return Meaning(signal, joint, rank, unit, topic, _is_command(topic))
    return _read_words(last, unit, "/".join([*parents, before]))


def _read_words(text: str, unit: str, topic: str) -> Meaning | None:
    text = re.sub(r"(?i)(q|theta)[_ ]?(d?dot)", lambda found: (found[1] + found[2]).lower(), text)
    words = _words(text)
    said = [word for word in words if word in SIGNAL_WORDS]
    for word in ("load", "current"):  # as in load_speed and current_position
        if len(said) > 1 and word in said:
            said.remove(word)
    rest = [word for word in words if word not in said]
    dropped, said = said, [word for word in said if SIGNAL_WORDS[word][1] < 2] or said[-1:]
    if len(said) > 1 or any(_NOT_A_JOINT.fullmatch(word) for word in rest):
        return None
    commanded = any(map(_COMMANDED.fullmatch, rest)) or _is_command(topic)
    qualifiers = [word for word in rest if _MEASURED.fullmatch(word) or _COMMANDED.fullmatch(word)]
    label = [word for word in rest if word not in qualifiers and not _FILLER.fullmatch(word)]
    number = joint_number("".join(label)) if sum(map(str.isdecimal, label)) == 1 else None
    if not said:
        # `J1 [deg]` and `J1 [Nm]` differ only in their units.
        by_unit = signal_of(unit)
        if number is None or by_unit in (None, "t"):
            return None
        return Meaning(str(by_unit), number, 9, unit, topic, commanded)
    signal, rank = SIGNAL_WORDS[said[0]]
    if signal in ("q", "qd", "qdd") and {"deg", "degrees"} & set(dropped):
        unit = unit or {"q": "deg", "qd": "deg/s", "qdd": "deg/s^2"}[signal]
    rank, unit = 1 + 2 * rank + (not qualifiers), unit or _IMPLIED_UNITS.get(said[0], "")
    commanded = commanded and unit != PWM  # which is never measured
    if number is not None or not label:
        return Meaning(signal, number, rank, unit, topic, commanded)
    dropped += qualifiers
    joint = WORD.sub(lambda word: "" if word[0].lower() in dropped else word[0], text)
    joint = re.sub(r"([_. -])[_. -]+", r"\1", joint).strip("_. -:")
    return Meaning(signal, joint, rank, unit, topic, commanded)
