"""The parts of an ONNX export's run.py, which `edgeelm_export.bundle` joins.

They are valid Python 3.6, and share one namespace there. Import names from edgeelm, not modules.
"""
