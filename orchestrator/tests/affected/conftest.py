import pytest


@pytest.fixture(autouse=True)
def without_speedups(project):
    """The speed-ups keep a cache that other tests fill meanwhile, which a record would take for a change."""
    project.disable_speedups()
