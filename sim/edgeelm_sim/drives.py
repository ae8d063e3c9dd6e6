"""The true drives: current loop, friction, gear, brake and end stops, stepped with the links.

This is Moreau's time-stepping. Friction, gears and stops are laws on the speeds at the *end* of a
step, solved together by projected Gauss-Seidel. So a joint that sticks does not move at all, and
no stiffness makes a step unstable.
"""

import math

import numpy as np

from edgeelm.kernels.runtime.compiler import kernel

# Rows of the table of drives, which has a column for each joint. From WEAR on they are its state.
(
    COULOMB, LOAD_FRICTION, VISCOUS, STICTION, STRIBECK_SPEED, PRESLIDING, BRISTLE_DAMPING, RIPPLE,
    RIPPLE_ORDER, RIPPLE_PHASE, LIMIT, CURRENT_LAG, ROTOR, STIFFNESS, BACKLASH, LOWER_STOP,
    UPPER_STOP, BRAKES, WARM_DROP, WARM_SECONDS, WEAR_GOAL, WEAR_RATE,
    WEAR, WARMTH, BRISTLE, MOTOR_TORQUE, LINK_TORQUE, FRICTION_TORQUE, GEAR_TORQUE, STOP_TORQUE,
) = range(30)  # fmt: skip
N_ROWS = STOP_TORQUE + 1

LONGEST_STEP = 1e-3  # [s], which is also a gear's damping over its stiffness
_BRAKE = 2.0  # what a brake holds, over the drive's torque limit
_SWEEPS, _TOLERANCE = 100, 1e-11  # the largest change of a speed that ends the sweeps [rad/s]


@kernel
def drive_loss(
    drives: np.ndarray, j: int, q: float, qd: float, load: float, dt: float
) -> tuple[float, float, float]:
    """Advance joint j's friction by `dt`, while its gear carries the torque `load`.

    Returns the torque lost to ripple and bristles, the dry friction that can hold the joint
    still, and the viscous damping. With pre-sliding, dry friction is LuGre's bristle instead,
    solved exactly for a step at constant speed. Both follow the same Stribeck curve.
    """
    d = drives[:, j]
    level = d[WEAR] * (1.0 - d[WARM_DROP] * d[WARMTH])
    coulomb = level * (d[COULOMB] + d[LOAD_FRICTION] * abs(load))
    slow = math.exp(-min((qd / d[STRIBECK_SPEED]) ** 2, 50.0))
    stribeck = 1.0 + (d[STICTION] - 1.0) * slow
    ripple = d[RIPPLE] * math.sin(d[RIPPLE_ORDER] * q + d[RIPPLE_PHASE])
    if d[PRESLIDING] == 0.0:
        return ripple, coulomb * stribeck, level * d[VISCOUS]
    approach = -math.expm1(-abs(qd) * dt / (d[PRESLIDING] * stribeck))
    change = (math.copysign(stribeck, qd) - d[BRISTLE]) * approach
    d[BRISTLE] += change
    bristle = d[BRISTLE] + d[BRISTLE_DAMPING] * slow * change / dt
    return coulomb * bristle + ripple, 0.0, level * d[VISCOUS]


@kernel
def _beyond(value: float, band: float) -> float:
    return value - min(max(value, -band), band)


@kernel
def step_drives(
    drives: np.ndarray,
    command: np.ndarray,
    state: np.ndarray,
    free_qdd: np.ndarray,
    inverse_mass: np.ndarray,
    dt: float,
) -> bool:
    """Advance `state` by `dt`, or return False if `command` is not finite.

    Args:
        state: (4, n) the links' position and speed, then the motors'.
        free_qdd: The links' acceleration with no torque on the joints.
        inverse_mass: Of the links. It includes the rotors if the gears are rigid.
    """
    n = len(command)
    if not math.isfinite(command.sum()):
        return False
    rigid = drives[STIFFNESS, 0] == 0.0
    q, qd, motor_q = state[0], state[1], state[2]
    motor_qd = qd if rigid else state[3]
    before, driving, holding, viscous = np.empty((4, n))

    def push_link(j: int, torque: float) -> None:
        for i in range(n):
            qd[i] += dt * inverse_mass[j, i] * torque

    def push_motor(j: int, torque: float) -> None:
        if rigid:
            push_link(j, torque)
        else:
            motor_qd[j] += dt * torque / drives[ROTOR, j]

    for j in range(n):
        d, before[j] = drives[:, j], motor_qd[j]
        loss, holding[j], viscous[j] = drive_loss(
            drives, j, motor_q[j], before[j], d[LINK_TORQUE], dt
        )
        wanted = min(max(command[j], -d[LIMIT]), d[LIMIT])
        if d[BRAKES] > 0:
            wanted, holding[j] = 0.0, holding[j] + _BRAKE * d[LIMIT]
        left = math.exp(-dt / d[CURRENT_LAG]) if d[CURRENT_LAG] > 0 else 0.0
        d[MOTOR_TORQUE] = wanted + left * (d[MOTOR_TORQUE] - wanted)
        driving[j] = d[MOTOR_TORQUE] - loss
        d[WARMTH] += (min(abs(before[j]) / 0.5, 1.0) - d[WARMTH]) * dt / d[WARM_SECONDS]
        d[WEAR] += min(max(d[WEAR_GOAL] - d[WEAR], -d[WEAR_RATE] * dt), d[WEAR_RATE] * dt)
    for j in range(n):  # the last step's torques are the first guess
        d = drives[:, j]
        qd[j] += dt * free_qdd[j]
        push_motor(j, driving[j] + d[FRICTION_TORQUE] - d[GEAR_TORQUE])
        push_link(j, d[GEAR_TORQUE] + d[STOP_TORQUE])

    for _ in range(_SWEEPS):
        largest = 0.0
        for j in range(n):
            # Each law takes its own torque out of the speed, and solves for it anew.
            d, link_gain = drives[:, j], dt * inverse_mass[j, j]
            motor_gain = link_gain if rigid else dt / d[ROTOR]
            if not rigid:
                gain = LONGEST_STEP * (link_gain + motor_gain)
                twist = motor_q[j] - q[j] + LONGEST_STEP * (motor_qd[j] - qd[j])
                twist = _beyond(twist + gain * d[GEAR_TORQUE], d[BACKLASH] / 2)
                change = twist / (1.0 / d[STIFFNESS] + gain) - d[GEAR_TORQUE]
                d[GEAR_TORQUE] += change
                push_link(j, change)
                push_motor(j, -change)
                largest = max(largest, abs(change) * link_gain)

            free = motor_qd[j] - motor_gain * d[FRICTION_TORQUE]
            speed = _beyond(free, motor_gain * holding[j]) / (1.0 + motor_gain * viscous[j])
            change = speed - motor_qd[j]
            d[FRICTION_TORQUE] += change / motor_gain
            push_motor(j, change / motor_gain)
            largest = max(largest, abs(change))

            free = qd[j] - link_gain * d[STOP_TORQUE]
            down, up = min(d[LOWER_STOP] - q[j], 0.0), max(d[UPPER_STOP] - q[j], 0.0)
            change = (min(max(free, down / dt), up / dt) - free) / link_gain - d[STOP_TORQUE]
            if change != 0.0:
                d[STOP_TORQUE] += change
                push_link(j, change)
                largest = max(largest, abs(change) * link_gain)
        if largest < _TOLERANCE:
            break

    for j in range(n):
        d = drives[:, j]
        if abs(d[FRICTION_TORQUE]) < holding[j] and abs(motor_qd[j]) < 1e3 * _TOLERANCE:
            motor_qd[j] = 0.0
        spinning_up = d[ROTOR] * (motor_qd[j] - before[j]) / dt
        d[LINK_TORQUE] = driving[j] + d[FRICTION_TORQUE] - spinning_up
        q[j] += dt * qd[j]
        motor_q[j] = q[j] if rigid else motor_q[j] + dt * motor_qd[j]
        state[3, j] = motor_qd[j]
    return True
