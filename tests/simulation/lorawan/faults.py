"""The faults of the air, the modems and the network server."""

from simulation.faults import Faults
from simulation.lorawan import network


class RadioFaults(Faults):
    def begin(self, fault):
        world = self._world
        if fault.kind in network.FAULTS:
            world.network.disturb(fault)
            self.happened.append(fault)
        elif fault.target == "server":
            target = "server" if world.other_broker else "broker"
            self._stop_broker(fault._replace(target=target), world.network.broker)
        elif fault.kind == "modem silence":
            modem = self._host(fault.target).modem
            modem.wired = False
            world.at(fault.end, setattr, modem, "wired", True)
            self.happened.append(fault)
        elif fault.kind == "modem restart":
            self._host(fault.target).modem.restart()
            self.happened.append(fault._replace(end=fault.start))
        elif fault.kind == "forgotten session":
            world.network.sessions.discard(fault.target)
            self.happened.append(fault._replace(end=fault.start))
        else:
            super().begin(fault)
