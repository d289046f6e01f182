import pytest

from treesketch import _core


@pytest.fixture(params=_core.supported_levels())
def level(request):
    previous = _core.active_level()
    _core.use_level(request.param)
    yield
    _core.use_level(previous)
