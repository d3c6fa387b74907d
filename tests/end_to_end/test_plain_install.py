"""A wheel installed with no extra, as on a Pi."""

import json
import subprocess
import sys
from pathlib import Path

from trained import water_bundle

ROOT = Path(__file__).resolve().parents[2]


def test_the_head_runs_and_train_names_the_extra(tmp_path, broker, subscribe):
    uv, environment = [sys.executable, "-m", "uv", "-q"], tmp_path / "environment"
    subprocess.run([*uv, "build", "--wheel", "-o", tmp_path, ROOT], check=True)
    subprocess.run([*uv, "venv", "-p", sys.executable, environment], check=True)
    wheel = next(tmp_path.glob("*.whl"))
    subprocess.run(
        [*uv, "pip", "install", "-p", environment, "-c", ROOT / "requirements.lock", wheel], check=True
    )
    command, bundle = environment / "bin" / "motefuse", tmp_path / "site.mfb"
    water_bundle().save(bundle)

    refused = subprocess.run(
        [command, "train", bundle, "-o", tmp_path / "new"], capture_output=True, text=True
    )
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert "[workstation]" in refused.stderr
    assert water_bundle().id in subprocess.check_output([command, "inspect", bundle], text=True)

    decisions = subscribe(broker, "motefuse/main/decision")
    with subprocess.Popen([command, "run", bundle, "--broker", broker.url]) as head:
        try:
            assert json.loads(decisions.next().payload)["model"] == water_bundle().id
        finally:
            head.terminate()
    assert head.returncode == 0
