import pytest
from engine.checks import STRATEGIES, forced


@pytest.fixture(params=STRATEGIES)
def strategy(request):
    """Runs a test once under each forced search strategy."""
    with forced(request.param):
        yield request.param
