// What outlasts a reset of the chip: the settings, the time, timers and a seeded source of random numbers.

const { Simulator } = require("rp2040js");

const REPLY_MS = 30; // of real time, which a real program gets to answer before the emulator may hurry again

class World {
  constructor(settings) {
    this.settings = settings;
    this.awakeSeconds = 0;
    this.onChange = [];
    this.timers = new Set();
    this.seed = settings.seed + 1;
    this.secondsBefore = 0;
    this.clock = null;
    this.expectedUntil = 0;
  }

  change(settings) {
    Object.assign(this.settings, settings);
    for (const listener of this.onChange) listener();
  }

  now() {
    return this.secondsBefore + (this.clock?.nanos ?? 0) / 1e9;
  }

  // A chip's clock starts from 0, so each boot has a new one. Returns the chip that it belongs to.
  newChip() {
    const { rp2040, clock } = new Simulator();
    this.secondsBefore = this.now();
    this.clock = clock;
    for (const timer of this.timers) this.arm(timer);
    return rp2040;
  }

  after(seconds, action) {
    const timer = { time: this.now() + seconds, action };
    this.timers.add(timer);
    if (this.clock) this.arm(timer);
  }

  arm(timer) {
    const fire = () => this.timers.delete(timer) && timer.action();
    this.clock.createAlarm(fire).schedule(Math.max(0, timer.time - this.now()) * 1e9);
  }

  expectReply(withinMs = REPLY_MS) {
    this.expectedUntil = performance.now() + withinMs;
  }

  // How many times faster than real time an idle board may run.
  speed() {
    return performance.now() < this.expectedUntil ? 1 : this.settings.speed;
  }

  // From 0 up to 1, by the Park-Miller generator.
  random() {
    this.seed = (this.seed * 48271) % 2147483647;
    return this.seed / 2147483647;
  }

  report(kind, fields = {}) {
    console.log(JSON.stringify({ kind, time: this.now(), awake: this.awakeSeconds, ...fields }));
  }
}

module.exports = { World };
