import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings, which is not part of the project."""
    folder = os.environ.get("EDGEELM_DATA")
    if not folder:
        pytest.skip("set EDGEELM_DATA to the folder of real recordings")
    return Path(folder).resolve()
