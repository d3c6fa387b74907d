"""Coverage-guided fuzzing of one of `parsers`: python tests/fuzz.py PARSER FOLDER [libFuzzer's flags]"""

import inspect
import logging
import sys
from pathlib import Path

import atheris

import parsers

# numba cannot compile code that has been instrumented.
WATCHED = [
    "motefuse_node.mqtt.client",
    "motefuse_node.mqtt.packets",
    "motefuse_node.mqtt.transport",
    "motefuse_node.lorawan.node",
    "motefuse_node.lorawan.packets",
    "motefuse_node.lorawan.rules_receiver",
    "motefuse_node.lorawan.schedule",
    "motefuse_node.lorawan.sender",
    "motefuse_node.lorawan.rui3",
    "motefuse_node.lorawan.rui3_lines",
    "motefuse_node.ruleset",
    "motefuse_node.node",
    "motefuse_node.frame",
    "motefuse_node.update.sealing",
    "motefuse_node.update.session",
    "motefuse_node.update.staging",
    "motefuse_node.update.updater",
]
WATCHED += [
    "motefuse.site.channel",
    "motefuse.site.schema",
    "motefuse.files.toml",
    "motefuse.site.sources",
    "motefuse.bundle",
    "motefuse.network",
    "motefuse.limits_bundle",
    "motefuse.description",
    "motefuse.lorawan.node_link",
    "motefuse.lorawan.packets",
    "motefuse.lorawan.rules_sender",
    "motefuse.lorawan.status",
    "motefuse.lorawan.streams",
]
WATCHED += [
    f"motefuse.head.{name}"
    for name in (
        "inputs.router",
        "inputs.source_routes",
        "inputs.third_party",
        "inputs.json_payloads",
        "lorawan.servers",
        "lorawan.arrivals",
        "lorawan.devices",
        "lorawan.nodes",
        "lorawan.sensors",
        "request_handlers",
        "backup.archive",
        "backup.restore",
        "detection.detector",
        "detection.cluster",
        "detection.history",
        "detection.late_alarms",
        "detection.report",
        "values.latest",
        "charts.charts",
        "control.pause",
        "decisions.alarm_history",
    )
]
WATCHED += ["motefuse_deploy.feeding.parse_lines", "motefuse_deploy.web.bodies", "tomllib._parser", "zipfile"]


def main(name, folder, *flags):
    logging.disable()
    for module in [
        one for key, one in sys.modules.items() if key in WATCHED or key.startswith("motefuse_trainer.logs.")
    ]:
        owners = [module, *(one for one in vars(module).values() if inspect.isclass(one))]
        for function in (one for owner in owners for one in vars(owner).values() if inspect.isfunction(one)):
            if function.__module__ == module.__name__:
                atheris.instrument_func(function)
    corpus, parser = Path(folder, name), {one.__name__: one for one in parsers.PARSERS}[name]
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(parsers.seeds(parser)):
        (corpus / f"seed-{number}").write_bytes(seed)
    atheris.Setup([sys.argv[0], str(corpus), f"-artifact_prefix={folder}/{name}-", *flags], parser)
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
