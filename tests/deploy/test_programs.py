import threading
import time

import pytest

from motefuse.errors import MotefuseError
from motefuse_deploy.local import find_programs


def make_program(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch(0o755)
    return path


@pytest.fixture
def fetches(tmp_path, monkeypatch):
    """A machine with neither program and an empty cache. Lists the downloads that are asked for."""
    asked = []

    def fetch(conda_spec, prefix):
        asked.append(conda_spec)
        make_program(prefix / "sbin" / "mosquitto")
        time.sleep(0.05)  # long enough for a rival to find the half-made install

    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setattr(find_programs, "SYSTEM_FOLDERS", (str(tmp_path / "sbin"),))
    monkeypatch.setattr(find_programs.platformdirs, "user_cache_path", lambda name: tmp_path / "cache")
    monkeypatch.setattr(find_programs, "_fetch", fetch)
    return asked


@pytest.mark.parametrize("folder", ["bin", "sbin"])
def test_an_installed_program_comes_first(folder, tmp_path, fetches):
    installed = make_program(tmp_path / folder / "mosquitto")
    assert (find_programs.mosquitto(), fetches) == (installed, [])


def test_rivals_share_one_announced_download(fetches, capsys):
    found = []
    rivals = [threading.Thread(target=lambda: found.append(find_programs.mosquitto())) for _ in range(4)]
    for rival in rivals:
        rival.start()
    for rival in rivals:
        rival.join()
    assert len(found) == 4 and found[0].exists() and len(fetches) == 1
    assert capsys.readouterr().err.count("conda-forge") == 1


def test_a_failed_download_says_what_to_install_and_is_not_trusted_later(fetches, monkeypatch):
    def fail(conda_spec, prefix):
        make_program(prefix / "sbin" / "mosquitto")
        raise MotefuseError("no network")

    with (
        monkeypatch.context() as offline,
        pytest.raises(MotefuseError, match=r"no network.*apt install mosquitto"),
    ):
        offline.setattr(find_programs, "_fetch", fail)
        find_programs.mosquitto()
    find_programs.mosquitto()
    assert len(fetches) == 1
