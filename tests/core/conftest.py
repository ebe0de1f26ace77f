import pytest

from tests.core.virtual import VirtualPair


@pytest.fixture
def pair(tmp_path):
    pair = VirtualPair(tmp_path / "events.db")
    yield pair
    pair.log.db.close()


@pytest.fixture(params=["claude", "codex"])
def builder(request):
    return request.param
