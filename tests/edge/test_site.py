import pytest

from motefuse.errors import MotefuseError
from motefuse.site.schema import load_site


def load(tmp_path, text):
    (tmp_path / "site.toml").write_bytes(text.encode())
    return load_site(tmp_path / "site.toml")


def test_a_site_saved_on_windows_gives_nodes_and_timeouts(tmp_path):
    site = load(
        tmp_path,
        "\ufeffperiod_seconds = 30\r\n[nodes.tank]\r\nheartbeat_ticks = 10\r\n"
        '[channels.pH]\r\nnode = "tank"\r\n'
        '[channels.door]\r\nnode = "hall"\r\non_change = true\r\n[channels.Cl]\r\nnode = "tank"\r\n',
    )
    assert site.node_channels() == {"tank": [0, 2], "hall": [1]}
    assert site.report_timeout_ticks(site.channels["pH"]) == 15
    assert site.reading_timeout_ticks(site.channels["door"]) == 7 * 2880
    assert site.dead_node_seconds() == 7 * 86_400


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[channels.pH]\nalarm_abve = 9", r"channels.pH.*'alarm_abve'.*Did you mean 'alarm_above'"),
        ("period = 5", "Did you mean 'period_seconds'"),
        ("[channels.pH]\nresolution = 0", r"channels.pH.*resolution"),
        ("[channels.pH]\nalarm_above = nan", "alarm_above"),
        ("[channels.pH]\nalarm_below = 9\nalarm_above = 6", "must not be above"),
        ("[channels.pH]\nvalid_max = 9\nalarm_above = 10", "no valid reading could pass it"),
        ('[channels.pH]\nnode = "a/#"', "letters, digits"),
        ("[nodes.tank]", "no channel is on node 'tank'"),
        ("channels = 3", "channels"),
        ("period_seconds = ", "not a TOML file"),
        ("a = " + "[" * 5000, "not a TOML file"),
    ],
)
def test_a_wrong_site_names_the_cause(tmp_path, text, message):
    with pytest.raises(MotefuseError, match=message):
        load(tmp_path, text)
