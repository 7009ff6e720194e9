import contextlib
import shutil

import pytest

from tests.services import Service


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.servers)])
def database_url(request):
    return request.getfixturevalue("postgresql").new_database() if request.param == "postgresql" else None


@pytest.fixture
def start(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **settings: Service(stack, **{"data_dir": tmp_path / "data", **settings})


@pytest.fixture
def service(start):
    return start()


@pytest.fixture
def store(start, database_url):
    """A service on each database."""
    return start(database_url=database_url)


@pytest.fixture
def stocked(service, dataset, vocab):
    shutil.copytree(dataset.folder.path, service.data / "dataset")
    shutil.copy(vocab, service.data)
    return service
