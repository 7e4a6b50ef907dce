// The last seconds of the live page: its cursor, and the store of its pictures.

import { Cursor } from "viewer/cursor.js";
import { EmbeddedStore } from "viewer/store.js";

const KEPT = { milliseconds: 10_000, fewest: 30, bytes: 256 * 2 ** 20 };

/** It is "playing" while it follows the scanner, and otherwise frozen. */
export class Reel extends Cursor {
  playing = true;
  steps = [];
  #resumed = false;

  constructor(layout) {
    super({ length: 0, step: layout.step });
    this.names = layout.names;
    this.streams = layout.streams;
    this.stills = new EmbeddedStore(layout, async (index) => layout.stills[index]);
  }

  get current() {
    return this.steps[this.frame];
  }

  number(frame) {
    return this.steps[frame]?.number ?? 0;
  }

  indexOf(number) {
    return this.steps.findLastIndex((step) => step.number <= number);
  }

  toggle() {
    this.playing = !this.playing;
    this.#resumed ||= this.playing;
    this.show(this.length - 1);
  }

  clear() {
    [this.steps, this.length, this.playing] = [[], 0, true];
    this.epoch++;
    this.show(0);
  }

  /** Adds a step, whose pictures lie one after another in `bytes`. */
  add(step, bytes) {
    if (!this.playing) return;
    // What came during a freeze was not kept, and a loop with a gap in it would mislead.
    if (this.#resumed && step.number > this.number(this.length - 1) + 1) this.steps = [];
    this.#resumed = false;
    const levels = new Map();
    let start = 0;
    for (const index of step.pictures.map((name) => this.names.indexOf(name))) {
      const size = this.streams[index].shape.reduce((product, side) => product * side);
      levels.set(index, bytes.subarray(start, start + size));
      start += size;
    }
    const { steps } = this;
    const time = Date.now() - 1000 * step.age;
    steps.push({ ...step, levels, time });
    const isOld = () => steps.length > KEPT.fewest && time - steps[0].time > KEPT.milliseconds;
    while (isOld() || (steps.length - 1) * start > KEPT.bytes) steps.shift();
    this.length = steps.length;
    // Laying out text and plots for each picture would take the processor from the agent.
    this.show(this.length - 1, true);
  }

  picture(index, frame) {
    if (this.streams[index].count) return this.stills.picture(index, 0);
    return this.steps[frame]?.levels.get(index) ?? null;
  }

  points(marks, frame) {
    return marks.points[0] ?? this.steps[frame]?.points[marks.label] ?? [];
  }
}
