import os
from pathlib import Path

import pytest


def pytest_collection_modifyitems(items):
    for item in items:
        if item.get_closest_marker("acceptance") and not item.get_closest_marker("timeout"):
            item.add_marker(pytest.mark.timeout(3600))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("MASKMILL_TEST_DATA", ""))
    if not (folder / "text/english.txt.xz").exists():
        pytest.fail("Set MASKMILL_TEST_DATA to the folder of outside data that docs/development.md describes.")
    return folder
