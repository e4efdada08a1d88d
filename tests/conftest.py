import harness
import pytest

pytest_plugins = ["browser", "python_client"]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """A gateway of this module's own, with a fake provider for every dialect."""
    with harness.fake_providers() as config, harness.serve(tmp_path_factory.mktemp("gateway"), config) as started:
        yield started
