"""The non-iterative family as scikit-learn estimators, and transfer from ONNX networks."""

import importlib.util

if importlib.util.find_spec("sklearn") is None:
    raise ModuleNotFoundError(
        "edgeelm.estimators needs scikit-learn. Install it with: pip install scikit-learn",
        name="sklearn",
    )

from edgeelm.estimators.bottleneck import Bottleneck
from edgeelm.estimators.codes import InvertibleAutoencoder, SubnetworkEncoder
from edgeelm.estimators.elm import BELMClassifier, BELMRegressor, ELMClassifier, ELMRegressor
from edgeelm.estimators.perceptron import StructuredPerceptron
from edgeelm.estimators.recompute import recompute_dense
from edgeelm.estimators.subnetwork import (
    HierarchicalClassifier,
    HierarchicalRegressor,
    SubnetworkClassifier,
    SubnetworkRegressor,
)

__all__ = [
    "BELMClassifier",
    "BELMRegressor",
    "Bottleneck",
    "ELMClassifier",
    "ELMRegressor",
    "HierarchicalClassifier",
    "HierarchicalRegressor",
    "InvertibleAutoencoder",
    "StructuredPerceptron",
    "SubnetworkClassifier",
    "SubnetworkEncoder",
    "SubnetworkRegressor",
    "recompute_dense",
]
