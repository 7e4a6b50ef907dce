// M-mode: what lies along one line of a panel, drawn against time.

import { brief, clamp, coalesced, html, setText } from "viewer/dom.js";
import { listen } from "viewer/gestures.js";
import { gather, paint } from "viewer/paint.js";
import { Points } from "viewer/sampling.js";

const SAMPLES = 256; // along the line
const WINDOW = 300; // frames, at the most
const BATCH = 16; // frames that are decoded together

export class MMode {
  #drawn = null;
  #first = 0;
  #count = 1;

  constructor(player, panel) {
    Object.assign(this, { player, panel });
    const label = `M-mode: ${panel.label}`;
    this.canvas = html("canvas", { height: SAMPLES, role: "img", "aria-label": label });
    this.marker = html("i", { class: "marker" });
    this.note = html("p");
    this.element = html(
      "figure",
      { class: "m-mode" },
      html("figcaption", {}, label),
      html("div", { class: "screen" }, this.canvas, this.marker),
      this.note,
    );
    const seek = (x) =>
      player.cursor.seek(
        this.#first +
          clamp(Math.floor((x / this.canvas.clientWidth) * this.#count), 0, this.#count - 1),
      );
    listen(this.canvas, {
      grab: (x) => {
        seek(x);
        return seek;
      },
    });
  }

  /** What the picture depends on. The window of frames turns like a page. */
  #wanted() {
    const { cursor, line, switches, slices } = this.player;
    const count = Math.min(cursor.length, WINDOW);
    const first = Math.min(Math.floor(cursor.frame / WINDOW) * WINDOW, cursor.length - count);
    const key = JSON.stringify([first, cursor.version, line?.ends, [...switches], slices]);
    return { first, count, key };
  }

  update() {
    this.#mark();
    return this.#redraw();
  }

  #mark() {
    const share = (this.player.cursor.frame - this.#first + 0.5) / this.#count;
    this.marker.style.left = `${100 * share}%`;
  }

  #redraw = coalesced(async () => {
    const { player, panel, canvas } = this;
    const { first, count, key } = this.#wanted();
    if (key === this.#drawn || !player.line || !count) return;
    [this.#first, this.#count, this.#drawn] = [first, count, null];
    const [from, to] = player.line.ends;
    const along = (axis) =>
      Float32Array.from(
        { length: SAMPLES },
        (_, i) => from[axis] + (i / (SAMPLES - 1)) * (to[axis] - from[axis]),
      );
    const raster = { points: new Points(along(0), along(1)), width: 1, density: 1 };
    if (canvas.width !== count) canvas.width = count;
    this.#describe(Math.hypot(to[0] - from[0], (to[1] - from[1]) * panel.aspect));
    this.#mark();
    this.element.ariaBusy = "true";
    const image = new ImageData(count, SAMPLES);
    const pixels = new Uint32Array(image.data.buffer);
    for (let done = 0; done < count; done += BATCH) {
      const frames = Array.from({ length: Math.min(BATCH, count - done) }, (_, i) => done + i);
      const batch = await Promise.all(frames.map((x) => gather(panel, first + x, player)));
      if (this.#wanted().key !== key) return; // a newer call is waiting
      batch.forEach((pictures, i) => {
        const column = new Uint32Array(paint(panel, pictures, raster, player).buffer);
        for (let y = 0; y < SAMPLES; y++) pixels[y * count + done + i] = column[y];
      });
      canvas.getContext("2d").putImageData(image, 0, 0, done, 0, BATCH, SAMPLES);
    }
    this.#drawn = key;
    this.element.ariaBusy = "false";
  });

  #describe(pixels) {
    const { cursor } = this.player;
    const { millimetres } = this.panel;
    const length = millimetres
      ? `${(pixels * millimetres).toFixed(1)} mm`
      : `${brief(Math.round(pixels))} pixels`;
    const [first, last] = [this.#first, this.#first + this.#count - 1].map((i) => cursor.number(i));
    setText(
      this.note,
      `Down: the green line, ${length}. Across: ${cursor.step}s ${first} to ${last}.`,
    );
  }
}
