// M-mode: what lies along one line of a panel, drawn against time.

import { clamp, coalesced, html, setText } from "viewer/dom.js";
import { listen } from "viewer/gestures.js";
import { gather, paint } from "viewer/paint.js";
import { Points } from "viewer/sampling.js";

const SAMPLES = 256; // along the line
const WINDOW = 300; // frames, at the most
const BATCH = 16; // frames that are decoded together

export class MMode {
  #drawn = null;
  #columns = new Map(); // by frame number
  #columnsLook = null;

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
    const seek = (x) => {
      const { first, count } = this.#window;
      player.cursor.seek(
        first + clamp(Math.floor((x / this.canvas.clientWidth) * count), 0, count - 1),
      );
    };
    listen(this.canvas, {
      grab: (x) => {
        seek(x);
        return seek;
      },
    });
  }

  /** What a column depends on, besides its frame. */
  get #look() {
    const { cursor, line, switches, slices } = this.player;
    return JSON.stringify([cursor.epoch, line?.ends, [...switches], slices]);
  }

  /** The frames on show. They turn like a page. */
  get #window() {
    const { cursor } = this.player;
    const count = Math.min(cursor.length, WINDOW);
    const first = Math.min(Math.floor(cursor.frame / WINDOW) * WINDOW, cursor.length - count);
    return {
      first,
      count,
      numbers: Array.from({ length: count }, (_, i) => cursor.number(first + i)),
    };
  }

  update() {
    const { first, count } = this.#window;
    this.marker.style.left = `${(100 * (this.player.cursor.frame - first + 0.5)) / count}%`;
    return this.#redraw();
  }

  #redraw = coalesced(async () => {
    const { player, panel } = this;
    const [look, { first, numbers }] = [this.#look, this.#window];
    const wanted = () => this.#look + this.#window.numbers.at(-1);
    const key = wanted();
    if (key === this.#drawn || !player.line) return;
    const old = look === this.#columnsLook ? this.#columns : new Map();
    const columns = new Map(numbers.map((number) => [number, old.get(number)]));
    [this.#columns, this.#columnsLook, this.#drawn] = [columns, look, null];
    const [from, to] = player.line.ends;
    const along = (axis) =>
      Float32Array.from(
        { length: SAMPLES },
        (_, i) => from[axis] + (i / (SAMPLES - 1)) * (to[axis] - from[axis]),
      );
    const raster = { points: new Points(along(0), along(1)), width: 1, density: 1 };
    this.#describe(Math.hypot(to[0] - from[0], (to[1] - from[1]) * panel.aspect), numbers);
    this.element.ariaBusy = "true";
    const missing = [...numbers.keys()].filter((x) => !columns.get(numbers[x]));
    do {
      const batch = missing.splice(0, BATCH);
      const gathered = await Promise.all(batch.map((x) => gather(panel, first + x, player)));
      if (wanted() !== key) return; // a newer call is waiting
      gathered.forEach((pictures, i) => {
        const column = paint(panel, pictures, raster, player);
        columns.set(numbers[batch[i]], new Uint32Array(column.slice().buffer));
      });
      this.#show([...columns.values()]);
    } while (missing.length);
    this.#drawn = key;
    this.element.ariaBusy = "false";
  });

  #show(columns) {
    const { canvas } = this;
    const image = new ImageData(columns.length || 1, SAMPLES);
    const pixels = new Uint32Array(image.data.buffer);
    columns.forEach((column, x) => {
      for (let y = 0; column && y < SAMPLES; y++) pixels[y * image.width + x] = column[y];
    });
    if (canvas.width !== image.width) canvas.width = image.width;
    canvas.getContext("2d").putImageData(image, 0, 0);
  }

  #describe(pixels, numbers) {
    const { millimetres } = this.panel;
    const length = millimetres
      ? `${(pixels * millimetres).toFixed(1)} mm`
      : `${Math.round(pixels)} pixels`;
    const frames = `${this.player.cursor.step}s ${numbers[0]} to ${numbers.at(-1)}`;
    setText(this.note, numbers.length ? `Down: the green line, ${length}. Across: ${frames}.` : "");
  }
}
