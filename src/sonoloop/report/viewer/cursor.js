// The current frame of a page. Everything that shows time follows it, and may move it.

import { clamp } from "viewer/dom.js";

export class Cursor {
  playing = false;
  speed = 1;
  /** It grows when frame numbers start to mean other pictures, as at a new exam. */
  epoch = 0;
  #followers = [];
  #request = 0;

  constructor({ length = 1, rate = 30, step = "frame", first = 0, start = 0 }) {
    Object.assign(this, { length, rate, step, first, frame: start });
  }

  /** The number that the reader sees for the frame at an index. */
  number(frame) {
    return this.first + frame;
  }

  /** The index of the frame that has a number. */
  indexOf(number) {
    return number - this.first;
  }

  /** On the live page, only an `urgent` follower is called for every picture that arrives. */
  follow(follower, urgent = false) {
    this.#followers.push({ follower, urgent });
    follower();
  }

  /** Moves to a frame without stopping playback. */
  show(frame, urgentOnly = false) {
    this.frame = clamp(Math.round(frame), 0, Math.max(this.length - 1, 0));
    for (const { follower, urgent } of this.#followers) if (urgent || !urgentOnly) follower();
  }

  /** Stops at a frame, as the reader asked. */
  seek(frame) {
    this.playing = false;
    cancelAnimationFrame(this.#request);
    this.show(frame);
  }

  /** Plays in a loop, by the clock: a slow machine skips frames and keeps the pace. */
  toggle() {
    if (this.playing) {
      this.seek(this.frame);
      return;
    }
    let [position, before] = [this.frame, performance.now()];
    const advance = (now) => {
      const frames = (Math.max(now - before, 0) / 1000) * this.rate * this.speed;
      [position, before] = [(position + frames) % this.length, now];
      if (Math.floor(position) !== this.frame) this.show(Math.floor(position));
      this.#request = requestAnimationFrame(advance);
    };
    this.playing = true;
    this.show(this.frame);
    this.#request = requestAnimationFrame(advance);
  }
}
