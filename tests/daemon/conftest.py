import pytest

from tests.support.hooks import hook
from tests.support.plugin_link import install_link, plugin_call


@pytest.fixture(params=["hook", "plugin"])
def call_gate(request, attached):
    """Returns a function that asks the gate for thread `t`. Each test runs with both clients."""
    if request.param == "hook":
        return lambda: hook(attached)
    install_link(attached)
    return lambda: plugin_call(attached)
