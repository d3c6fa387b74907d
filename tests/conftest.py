import itertools
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack

import pytest
import trustme
from hypothesis import HealthCheck, settings

from motefuse.bundle import Bundle
from motefuse_deploy.local import find_programs
from motefuse_deploy.local.find_programs import FIRMWARE
from motefuse_deploy.local.mosquitto import HOST, Broker, loopback_broker
from motefuse_deploy.local.processes import running
from motefuse_deploy.provisioning.users import password_line
from ports import reserved_port
from subscriber import Subscriber, wait_until

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")

# A shell's background job ignores Ctrl-C, and so would the programs that the tests start and interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def own_state(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))


@pytest.fixture
def broker():
    with loopback_broker() as running:
        yield running


@pytest.fixture
def tls_brokers(tmp_path):
    """One broker's plain listener, and its listener with TLS for broker.test, signed by ca.pem."""
    authority, port, pem = trustme.CA(), reserved_port(), tmp_path / "broker.pem"
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    authority.issue_cert("broker.test").private_key_and_cert_chain_pem.write_to_path(pem)
    with loopback_broker(settings=f"listener {port} {HOST}\ncertfile {pem}\nkeyfile {pem}") as broker:
        yield broker, Broker(port, broker.pid)


@pytest.fixture
def password_settings(tmp_path):
    """For `loopback_broker`: the user `me` needs the password `right`."""
    (tmp_path / "passwords").write_text(password_line("me", "right"))
    return f"password_file {tmp_path / 'passwords'}"


@pytest.fixture
def subscribe():
    """`subscribe(broker, filter)` is a plain MQTT client that keeps what it hears."""
    with ExitStack() as stack:
        yield lambda *arguments, **options: stack.enter_context(Subscriber(*arguments, **options))


@pytest.fixture
def start(tmp_path):
    """`start(*arguments)` runs a command in its own process until the test ends. A head is up on return."""
    with ExitStack() as stack:
        numbers = itertools.count()

        def run(*arguments):
            log = tmp_path / f"{arguments[0]}-{next(numbers)}.log"
            command = [sys.executable, "-m", "motefuse_deploy", *map(str, arguments)]
            child = stack.enter_context(running(arguments[0], command, log))
            if arguments[0] == "run":
                wait_until(lambda: "is connected" in log.read_text() or child.process.poll() is not None)
                assert child.process.poll() is None, log.read_text()
            return child

        yield run


@pytest.fixture
def head(tmp_path, start):
    """`head(broker, network, *flags)`. Started again, it has the same state."""

    def run(broker, network, *flags):
        Bundle.of(network).save(tmp_path / "site.mfb")
        return start(
            "run",
            tmp_path / "site.mfb",
            "--broker",
            broker.url,
            "--state-dir",
            tmp_path / "state",
            "--name",
            "pi",
            *flags,
        )

    return run


@pytest.fixture
def micropython_environment(tmp_path):
    from boards import FAKE_HARDWARE  # it needs a pty, and this file must also load on Windows

    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / FIRMWARE.name).symlink_to(FIRMWARE)
    return os.environ | {"MICROPYPATH": f"{tmp_path / 'lib'}:{FAKE_HARDWARE}:.frozen"}


@pytest.fixture
def micropython(tmp_path, micropython_environment):
    """`micropython(source)` runs a script that can import the firmware, and returns its output."""

    def run(source, heap="2M", timeout=120):
        script = tmp_path / "script.py"
        script.write_text(source)
        command = [find_programs.micropython(), "-X", f"heapsize={heap}", script]
        done = subprocess.run(
            command,
            cwd=tmp_path,
            env=micropython_environment,
            capture_output=True,
            text=True,
            timeout=timeout,
        )
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    return run


@pytest.fixture
def edit_firmware(tmp_path, monkeypatch):
    def edit(name, old, new):
        monkeypatch.setattr(
            find_programs, "FIRMWARE", shutil.copytree(find_programs.FIRMWARE, tmp_path / "motefuse_node")
        )
        source = (find_programs.FIRMWARE / name).read_text()
        assert old in source
        (find_programs.FIRMWARE / name).write_text(source.replace(old, new))

    return edit
