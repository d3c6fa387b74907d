"""Running one seed of a site on LoRaWAN, and telling its story."""

from motefuse.lorawan.packets import decode_report_packet
from motefuse_node.lorawan.packets import read_downlink
from simulation import runs
from simulation.lorawan.promises import breaches
from simulation.lorawan.scenario import draw_scenario
from simulation.lorawan.world import RadioWorld


def run_seed(seed, folder):
    return runs.run_world(RadioWorld(draw_scenario(seed), folder), breaches)


def story(run):
    network = run.world.network
    lines = [(one.time, f"  JOIN {one.node}") for one in network.joins]
    lines += [(one.time, f"  UP {_shown(one)}") for one in network.uplinks]
    lines += [(one.time, f"  DOWN {one.node} {read_downlink(one.payload)}") for one in network.downlinks]
    for time, _, message in run.world.head.route.delivered:
        if packet := network.published.get(message.payload):
            lines.append((time, f"  HEARD {packet.node} of {packet.time:.2f}"))
    return runs.story(run, lines)


def _shown(packet):
    if not packet.is_report:
        return f"{packet.node} port={packet.port} {packet.payload.hex()}"
    report = decode_report_packet(packet.port, packet.payload)
    earlier = [f"{one.tick}-{one.end_tick}:{one.words.hex()}" for one in report.earlier]
    return (
        f"{packet.node} {report.words.hex()} boot={report.boot} rules={report.rule_id} tick={report.tick} "
        f"of={report.report_tick} marks={report.marks:#x} {earlier}"
    )
