"""From column names and the user's mapping to signals: a pure function, for logs and streams."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from edgeelm.errors import LogError, MissingSignalError
from edgeelm.logs.columns.channels import Channel, match_time, scale_to_si
from edgeelm.logs.columns.families import read_names
from edgeelm.logs.columns.grouping import Joints, Value, group_joints, pick, select
from edgeelm.logs.columns.mapping import EXAMPLE, Mapping
from edgeelm.logs.columns.names import PWM, RECEIVED, Meaning, by_number, fold, listed
from edgeelm.logs.columns.units import scale_of, signal_of, split_unit
from edgeelm.models.motion import repairs

WORDS = {"t": "time", **repairs.WORDS, "current": "current", "prior": "prior torque"}
GRIPPER = re.compile(r"grip|finger|knuckle|jaw|claw|robotiq", re.IGNORECASE)
_ONE_JOINT = '--columns "t=1 t.unit=ms q=2 q.unit=deg tau=3"'


@dataclass(frozen=True)
class Layout:
    """Which column is which signal.

    `signals` holds one channel a joint for `q`, and for each of `qd`, `qdd`, `tau` and `prior`
    that every joint has. `t` is None with no time column; `rate` [Hz] is then the mapping's.
    `all_joints` includes those that were left out.
    """

    t: Channel | None
    rate: float | None
    signals: dict[str, tuple[Channel, ...]]
    joint_names: tuple[str, ...]
    torque_unit: str
    notes: tuple[str, ...]
    all_joints: tuple[str, ...]


def match_columns(
    names: Sequence[str],
    mapping: Mapping | None = None,
    *,
    joints: Sequence[str] | None = None,
    need_torque: bool = True,
    units: Sequence[str] | None = None,
) -> Layout:
    """Find an arm's signals among `names`, or raise a LogError that says what is missing.

    `joints` selects and orders the joints. `units` are those stated apart from the names.
    """
    return Matcher(names, mapping or Mapping(), units).layout(joints, need_torque)


class Matcher:
    """The joints that a list of names holds, from which a layout is drawn.

    `joint_names` are what the file calls its numbered joints, if it says.
    """

    def __init__(
        self,
        names: Sequence[str],
        mapping: Mapping,
        units: Sequence[str] | None,
        joint_names: Sequence[str] = (),
    ) -> None:
        if unknown := [signal for signal in mapping.signals if signal not in WORDS]:
            raise LogError(
                f"--columns: {unknown[0]!r} is no signal of an arm. Use {listed(list(WORDS))}, "
                "joints, sign, rate or topic, with all of a signal's columns after its name."
            )
        if "tau" in mapping.sources and "current" in mapping.sources:
            raise LogError("--columns gives both tau and current. Keep the one to learn.")
        if chosen := pick(joint_names, mapping.joints):
            mapping = replace(mapping, joints=[str(joint_names.index(j) + 1) for j in chosen])
        self.names, self.mapping = names, mapping
        stated = units or [""] * len(names)
        self.units = [split_unit(name)[1] or stated[i] for i, name in enumerate(names)]
        self.meanings: dict[int, Meaning] = read_names(names, stated)
        self.joints: Joints = group_joints(names, self.meanings, mapping)
        if not self.joints.every:
            raise self._missing("q", [])
        self.renamed = dict(zip(self.joints.kept, self.joints.kept, strict=True))
        if mapping.joints and not pick(self.joints.every, mapping.joints):
            self._rename()
        elif self.joints.every == [str(number + 1) for number in range(len(joint_names))]:
            self.renamed = {joint: joint_names[int(joint) - 1] for joint in self.joints.kept}
        found = self.joints.found
        wants_current = "current" in mapping.signals or "tau" not in found
        self.torque = "current" if "current" in found and wants_current else "tau"

    def _rename(self) -> None:
        """Let the mapping name joints that the log only numbers."""
        every, names = self.joints.every, self.mapping.joints
        if not all(map(str.isdecimal, every)) or not len(set(names)) == len(names) == len(every):
            raise LogError(
                f"--columns: joints={listed(names)} does not fit the log's joints, "
                f"{listed(every)}. Choose among those, each once."
            )
        self.renamed = dict(zip(every, names, strict=True))

    def layout(
        self,
        wanted: Sequence[str] | None,
        need_torque: bool,
        among: Sequence[str] | None = None,
        whole: bool = False,
    ) -> Layout:
        """The layout for the `wanted` joints, or for all. `among` narrows the log's joints.

        With `whole`, a log of our own keeps its gripper, and the order of its joints.
        """
        own = {self.renamed[joint]: joint for joint in among or self.joints.kept}
        whole = whole and not wanted and any(m.exact for m in self.meanings.values())
        chosen, notes = (list(own), []) if whole else self._choose(list(own), wanted)
        if others := self.joints.others:
            notes.append(f"Left out, as named unlike the arm's joints: {listed(others)}.")
        joints = [own[name] for name in chosen]
        signals, torque_unit = {}, "Nm"
        for signal in ("q", "qd", "qdd", self.torque, "prior"):
            if signal in self.mapping.unused:
                continue
            columns = self.joints.found.get(signal, {})
            lacking = [joint for joint in joints if joint not in columns]
            needed = (
                signal == "q" or signal in self.mapping.signals or (signal == "prior" and columns)
            )
            if signal == self.torque:
                needed = need_torque
            if lacking and needed:
                raise self._missing(signal, lacking if columns else [])
            if lacking:
                if columns and signal != self.torque:
                    notes.append(f"No {WORDS[signal]} is used: joint {listed(lacking)} has none.")
            elif signal != self.torque:
                signals[signal] = self._channels(signal, joints)
            else:
                try:
                    signals["tau"] = self._channels(signal, joints)
                    torque_unit = self._torque_unit(signals["tau"])
                except LogError:
                    if need_torque:
                        raise
        if need_torque and torque_unit == PWM:
            self._check_signed()
        t = match_time(self.names, self.units, self.mapping)
        if t and any(t.index == c.index for channels in signals.values() for c in channels):
            raise LogError(f"--columns uses the time column, {t.name!r}, for another signal too.")
        every = (*chosen, *(name for name in self.renamed.values() if name not in chosen))
        rate = self.mapping.rate
        return Layout(t, rate, signals, tuple(chosen), torque_unit, tuple(notes), every)

    def _choose(self, have: list[str], wanted: Sequence[str] | None) -> tuple[list[str], list[str]]:
        """A gripper would hide the arm's chain from the model, so it stays only if asked for."""
        notes = []
        if not self.mapping.joints:
            arm = [joint for joint in have if not GRIPPER.search(joint)]
            asked = wanted and (len(wanted) == len(have) or pick(have, wanted))
            if not asked and 1 < len(arm) < len(have):
                gripper = listed([joint for joint in have if joint not in arm])
                have, notes = arm, [f"Left out, as part of a gripper: {gripper}."]
            have = by_number(have)
        chosen, more = select(have, wanted) if wanted else (have, [])
        return chosen, notes + more

    def _check_signed(self) -> None:
        apart = [name for name in self.names if re.match(r"(motor)?dir(ection|\d|$)", fold(name))]
        if apart and not {"tau", "current"} & set(self.mapping.sources):
            raise LogError(
                f"The PWM seems to have its sign in another column, {apart[0]!r}. Send it negative "
                'in reverse; or if it already is, name it with --columns "tau=COLUMNS".'
            )

    def _setting(self, settings: dict[str, list[Value]], signal: str) -> dict[str, Value]:
        """One of the mapping's settings by joint. One value serves every joint."""
        keys = ("tau", "current") if signal == self.torque else (signal,)
        key = next((key for key in keys if key in settings), None)
        if key is None:
            return {}
        values = settings[key]
        return self.joints.spread(
            key, values * len(self.joints.every) if len(values) == 1 else values
        )

    def _channels(self, signal: str, joints: list[str]) -> tuple[Channel, ...]:
        units = self._setting(self.mapping.units, signal)
        gains = self._setting(self.mapping.gains, signal)
        offsets = self._setting(self.mapping.offsets, signal)
        encodings = self._setting(self.mapping.encodings, signal)
        signs = self.joints.spread("sign", self.mapping.signs) if self.mapping.signs else {}
        channels = []
        for joint in joints:
            index, *rivals = self.joints.found[signal][joint]
            name = self.names[index]
            if rivals:
                raise LogError(
                    f"Columns {index + 1} ({name}) and {rivals[0] + 1} ({self.names[rivals[0]]}) "
                    f"could both be the {WORDS[signal]} of joint {joint}. "
                    f'Choose with --columns "{signal}=COLUMNS".'
                )
            own_unit = self.meanings[index].unit if index in self.meanings else self.units[index]
            unit, gain = units.get(joint, own_unit), gains.get(joint)
            if signal in ("q", "qd", "qdd"):
                scale = scale_to_si(name, signal, unit, gain)
            else:
                said = self.meanings[index].signal if index in self.meanings else signal
                unit = unit or ("A" if "current" in (signal, said) else "")
                scale = (scale_of(unit, "tau") or scale_of(unit, "current") or 1.0) * (gain or 1.0)
            sign = signs.get(joint, 1.0)
            line = sign * scale, sign * offsets.get(joint, 0)
            channels.append(Channel(index, name, unit, *line, encodings.get(joint)))
        return tuple(channels)

    def _torque_unit(self, channels: Sequence[Channel]) -> str:
        if any(abs(gain) != 1 for gain in self._setting(self.mapping.gains, self.torque).values()):
            return "Nm"
        si = {"tau": "Nm", "current": "A"}
        units = sorted({si.get(signal_of(c.unit or "Nm") or "", c.unit) for c in channels})
        if len(units) > 1:
            raise LogError(
                f"The torque columns mix units ({listed(units)}). "
                'Give each joint\'s factor to Nm with --columns "tau.gain=A,B,..".'
            )
        return units[0]

    def _missing(self, signal: str, lacking: list[str]) -> LogError:
        word = WORDS[signal]
        fix = f'--columns "{signal}=COLUMNS"'
        if lacking:
            return MissingSignalError(
                f"The log has no {word} for joint {listed(lacking)}. Name the columns with {fix}, "
                'or keep the other joints with --columns "joints=A,B,..".'
            )
        if all(name in (f"column{i + 1}", RECEIVED) for i, name in enumerate(self.names)):
            example = EXAMPLE if len(self.names) > 6 else _ONE_JOINT
            return MissingSignalError(
                f"The log has no header, so its joint {word}s are unknown. Say which of its "
                f"{len(self.names)} columns hold what, as in {example}."
            )
        commands = [i for i, meaning in self.meanings.items() if meaning.commanded]
        commands = [i for i in commands if self.meanings[i].signal == signal] or (
            commands if signal == "q" else []
        )
        if signal == "q" and not {"tau", "current"} & set(self.joints.found):
            word = "positions and no joint torque"
        if commands:
            return MissingSignalError(
                f"The log has no measured joint {word}s, only commands such as "
                f"{listed([self.names[index] for index in commands], 2)}. Record the joint "
                f"states too, or name the columns to use with {fix}."
            )
        return MissingSignalError(
            f"The log has no joint {word}s under a usual name; its columns are "
            f"{listed(self.names)}. Name them with {fix}, or use --inputs and --outputs for a "
            "plant that is not an arm."
        )
