measurements = []


class DHT22:
    def __init__(self, pin):
        self._latest = None

    def measure(self):
        if not measurements:
            raise Exception("checksum error")  # as MicroPython's own driver does
        self._latest = measurements.pop(0)

    def temperature(self):
        return self._latest[0]

    def humidity(self):
        return self._latest[1]
