import harness
import pytest

pytest_plugins = ["browser", "python_client"]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    """A gateway of this module's own, with a fake provider for every dialect."""
    with harness.fake_providers() as config, harness.serve(tmp_path_factory.mktemp("gateway"), config) as started:
        yield started


@pytest.fixture
def refunds(gateway):
    """Stores the flow `refunds`, whose tool needs approval. Yields the bodies of the calls that the tool gets."""
    got = []
    with harness.answering(lambda _, body: (200, got.append(body) or "Refunded.")) as origin:
        order = {"type": "string", "examples": ["o-17"]}
        schema = {"type": "object", "properties": {"order": order}, "required": ["order"]}
        tool = {"webUrl": f"{origin}/refunds", "method": "POST", "parameters": schema, "approval": "caller"}
        gateway.api("PUT", "/tools/refund", tool)
        gateway.put_flow("refunds", tools=["refund"])
        yield got
