// UART 0, on pins 0 and 1. Each line that the board writes is an event, and a test supplies the answer.

const NEWLINE = 10;
const BITS_PER_BYTE = 10;
const REPLY_MS = 2000; // of real time, for which the board does not hurry unless the test answers

class Uart {
  constructor(world) {
    this.world = world;
    this.uart = null;
    this.busyUntil = 0;
  }

  attach(chip) {
    const line = [];
    this.uart = chip.uart[0];
    // rp2040js raises the interrupt for room to transmit without end. Its queue never fills, so none is needed.
    const { uart } = this;
    uart.checkInterrupts = () => chip.setInterrupt(uart.irq, !!(uart.interruptStatus & uart.interruptMask));
    this.uart.onByte = (byte) => {
      line.push(byte);
      if (byte === NEWLINE) {
        this.world.expectReply(REPLY_MS);
        this.world.report("uart", { hex: Buffer.from(line.splice(0)).toString("hex") });
      }
    };
  }

  detach() {
    this.uart = null;
  }

  receive(bytes) {
    this.world.expectReply(0);
    if (!this.uart?.enabled) return;
    for (const byte of bytes) {
      this.busyUntil = Math.max(this.busyUntil, this.world.now()) + BITS_PER_BYTE / this.uart.baudRate;
      this.world.after(this.busyUntil - this.world.now(), () => this.uart?.feedByte(byte));
    }
  }
}

module.exports = { Uart };
