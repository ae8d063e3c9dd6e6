"""A manipulator simulator to test the learners on."""

from edgeelm_sim.controllers import ComputedTorque, Feedback, GravityPD, TrueModel
from edgeelm_sim.learning import Learning
from edgeelm_sim.planning.clearance import Surroundings
from edgeelm_sim.recording import Recording, excite, simulate
from edgeelm_sim.rivals import LeastSquares, SlotineLi, tuned_rivals
from edgeelm_sim.scenario_file import load_scenario, robot_path
from edgeelm_sim.sensors import Measurement
from edgeelm_sim.settings import (
    Brake,
    Drift,
    Fault,
    HardStop,
    Limits,
    Motion,
    Payload,
    Physics,
    Push,
    Scenario,
    Sensing,
)
from edgeelm_sim.simulation import Controller, Desired, Simulation, Trace
from edgeelm_sim.variants import VARIANTS, variant

__all__ = [
    "VARIANTS",
    "Brake",
    "ComputedTorque",
    "Controller",
    "Desired",
    "Drift",
    "Fault",
    "Feedback",
    "GravityPD",
    "HardStop",
    "Learning",
    "LeastSquares",
    "Limits",
    "Measurement",
    "Motion",
    "Payload",
    "Physics",
    "Push",
    "Recording",
    "Scenario",
    "Sensing",
    "Simulation",
    "SlotineLi",
    "Surroundings",
    "Trace",
    "TrueModel",
    "excite",
    "load_scenario",
    "robot_path",
    "simulate",
    "tuned_rivals",
    "variant",
]
