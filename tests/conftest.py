import pytest

from treesketch import _core


@pytest.fixture(params=_core.supported_levels())
def level(request):
    """Runs a test once at each instruction level that this processor has."""
    before = _core.active_level()
    _core.use_level(request.param)
    yield request.param
    _core.use_level(before)
