import pytest

from tests.support.history import Files


@pytest.fixture(scope="session")
def read(tmp_path_factory):
    return Files(tmp_path_factory.mktemp("history"))
