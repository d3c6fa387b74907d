import pytest

from motefuse.site.lorawan import Lorawan

APPLICATIONS = {"chirpstack": "17c82e96-be03-4f38-aef3-f83d48582d97", "things_stack": "river@ttn"}


@pytest.fixture(params=APPLICATIONS)
def lorawan(request):
    """The `[lorawan]` table for each kind of server."""
    return Lorawan(server=request.param, application=APPLICATIONS[request.param], region="EU868")


@pytest.fixture
def chirpstack():
    return Lorawan(server="chirpstack", application=APPLICATIONS["chirpstack"], region="EU868")
