import pytest

from tests.stand_ins.pipeline import StandInPipeline


@pytest.fixture(scope="session")
def stand_in(starter_bundle):
    return StandInPipeline(starter_bundle)
