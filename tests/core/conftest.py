import pytest

from tests.core.driver import Driver


@pytest.fixture
def pair(tmp_path):
    pair = Driver(tmp_path / "events.db")
    yield pair
    pair.log.db.close()


@pytest.fixture(params=["claude", "codex"])
def builder(request):
    return request.param
