import hashlib
import os
import subprocess
from base64 import b64encode
from contextlib import ExitStack

import pytest

from boards import FAKE_HARDWARE
from motefuse_deploy import programs
from motefuse_deploy.broker import loopback_broker
from motefuse_deploy.flashing.image import FIRMWARE
from subscriber import Subscriber


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def broker():
    with loopback_broker() as running:
        yield running


@pytest.fixture
def password_settings(tmp_path):
    """For `loopback_broker`: the user `me` needs the password `right`."""
    salt = b"twelve bytes"
    digest = hashlib.pbkdf2_hmac("sha512", b"right", salt, 101)
    (tmp_path / "passwords").write_text(
        f"me:$7$101${b64encode(salt).decode()}${b64encode(digest).decode()}\n"
    )
    return f"password_file {tmp_path / 'passwords'}"


@pytest.fixture
def subscribe():
    """`subscribe(broker, filter)` is a plain MQTT client that keeps what it hears."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Subscriber(*arguments, **options))


@pytest.fixture
def micropython_environment(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / FIRMWARE.name).symlink_to(FIRMWARE)
    return os.environ | {"MICROPYPATH": f"{tmp_path / 'lib'}:{FAKE_HARDWARE}:.frozen"}


@pytest.fixture
def micropython(tmp_path, micropython_environment):
    """`micropython(source)` runs a script that can import the firmware, and returns its output."""

    def run(source, heap="2M"):
        script = tmp_path / "script.py"
        script.write_text(source)
        command = [programs.micropython(), "-X", f"heapsize={heap}", script]
        done = subprocess.run(
            command, cwd=tmp_path, env=micropython_environment, capture_output=True, text=True, timeout=120
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run
