// One canvas, which shows a panel, or two panels under a wipe.

import { drawCrossings, drawMarks, drawRuler, drawWipe, stroke } from "viewer/annotate.js";
import { colourBar, css } from "viewer/colours.js";
import { clamp, html, slider } from "viewer/dom.js";
import { arrowOf, listen } from "viewer/gestures.js";
import { paint, shownOf } from "viewer/paint.js";

const GRIP = 24; // CSS pixels around the wipe's divider that take hold of it
const KEY_STEP = 8; // CSS pixels

/** The title of a panel, or of two of one group. */
export const titleOf = (...panels) =>
  (panels[0].group ? `${panels[0].group}: ` : "") + panels.map(({ label }) => label).join(" | ");

export class Viewport {
  constructor(player, panels, camera) {
    Object.assign(this, { player, panels, camera, wipe: 0.5 });
    const label = titleOf(...panels);
    const shape = (camera.bounds.width * camera.aspect) / camera.bounds.height;
    this.canvas = html("canvas", {
      tabindex: 0,
      role: "img",
      "aria-label": label,
      style: `aspect-ratio: ${clamp(shape, 0.75, 2.5)}`,
      onkeydown: (event) => this.#press(event),
    });
    this.ends = [0, 1].map((end) => this.#handle(end));
    this.legend = html("div");
    this.slider = slider("Wipe", 100, 50, (percent) => this.#setWipe(percent / 100));
    this.element = html(
      "figure",
      {},
      html("figcaption", {}, label),
      html("div", { class: "screen" }, this.canvas, this.ends),
      panels.length > 1 && this.slider,
      this.legend,
    );
    listen(this.canvas, {
      grab: (x, y) => this.#grab(x, y),
      pinch: (factor, x, y) => {
        camera.zoomBy(factor, this.view.toPanel(x, y));
        player.draw();
      },
    });
    this.explain();
  }

  get view() {
    return this.camera.project(this.canvas.getBoundingClientRect());
  }

  /** Writes the colour bars and notes of what is shown. */
  explain() {
    const { store, switches } = this.player;
    const parts = this.panels.flatMap((panel) => {
      const layers = [panel.picture, ...shownOf(panel, "Overlay", switches).map((o) => o.layer)];
      const scaled = layers.filter((layer) => layer.scale !== "grey" || layer.unit);
      const { shrink } = store.streams[panel.picture.frames];
      const shrunk =
        shrink > 1 ? `Stored at down to 1/${shrink} of its size, to keep this page light.` : "";
      const notes = [panel.note, shrunk].filter(Boolean).map((note) => html("p", {}, note));
      return [...scaled.map((layer) => colourBar(layer, store.streams[layer.frames])), ...notes];
    });
    this.legend.replaceChildren(...new Map(parts.map((part) => [part.textContent, part])).values());
  }

  /** Draws a frame, from what `gather` gave for each panel. */
  draw(frame, pictures) {
    const { player, canvas, view } = this;
    if (!view.width || !view.height) return;
    const raster = this.camera.raster(view);
    const { width, height } = raster;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    const context = canvas.getContext("2d", { alpha: false });
    context.setTransform(width / view.width, 0, 0, height / view.height, 0, 0);
    this.panels.forEach((panel, side) => {
      const from = side * this.wipe;
      const image = new ImageData(paint(panel, pictures[side], raster, player), width);
      context.putImageData(image, 0, 0, Math.round(from * width), 0, width, height);
      if (pictures[side].get(panel.picture.frames))
        this.#annotate(context, view, panel, frame, from);
    });
    if (this.panels.length > 1) drawWipe(context, view, this.wipe * view.width, this.panels);
    this.#drawLine(context, view);
    canvas.style.touchAction = this.camera.zoom > 1 || this.#line ? "none" : "pan-y";
  }

  #annotate(context, view, panel, frame, from) {
    const { store, switches, slices } = this.player;
    const { picture, millimetres } = panel;
    context.save();
    context.beginPath();
    context.rect(from * view.width, 0, view.width, view.height);
    context.clip();
    for (const marks of shownOf(panel, "Marks", switches)) {
      drawMarks(context, view, marks, store.points(marks, frame));
    }
    if (picture.cut != null) {
      drawCrossings(context, view, picture, store.streams[picture.frames], slices);
    }
    if (millimetres)
      drawRuler(context, view, millimetres, panel.zero_row ?? this.camera.bounds.top);
    context.restore();
  }

  /** The M-mode's line, if it lies in this panel. */
  get #line() {
    const { line } = this.player;
    return line?.camera === this.camera ? line.ends : null;
  }

  #drawLine(context, view) {
    const places = this.#line?.map(view.toScreen);
    if (places) stroke(context, places, css("green"), 1.5, [6, 4]);
    this.ends.forEach((handle, end) => {
      handle.hidden = !places;
      if (!places) return;
      handle.style.left = `${(100 * places[end][0]) / view.width}%`;
      handle.style.top = `${(100 * places[end][1]) / view.height}%`;
    });
  }

  /** A button that moves one end of the M-mode's line, by dragging or by the arrow keys. */
  #handle(end) {
    const moveBy = (x, y) => {
      const { view } = this;
      const [fromX, fromY] = view.toScreen(this.#line[end]);
      const place = [clamp(fromX + x, 0, view.width), clamp(fromY + y, 0, view.height)];
      this.player.setLine(this.camera, this.#line.with(end, view.toPanel(...place)));
    };
    const handle = html("button", {
      type: "button",
      class: "handle",
      hidden: true,
      "aria-label": `${end ? "End" : "Start"} of the M-mode line`,
      onkeydown: (event) => {
        if (!arrowOf(event)) return;
        event.preventDefault();
        moveBy(...arrowOf(event).map((sign) => sign * KEY_STEP));
      },
    });
    listen(handle, { grab: (x, y) => (toX, toY) => moveBy(toX - x, toY - y) });
    return handle;
  }

  #setWipe(share) {
    this.wipe = clamp(share, 0, 1);
    this.slider.value = 100 * this.wipe;
    this.player.draw();
  }

  /** What a drag from (x, y) does: it moves the wipe, draws the M-mode's line, or pans. */
  #grab(x, y) {
    const { player, camera, view } = this;
    const start = view.toPanel(x, y);
    const isIdle = camera.zoom === 1 && !player.line;
    if (this.panels.length > 1 && (isIdle || Math.abs(x - this.wipe * view.width) < GRIP)) {
      return (toX) => this.#setWipe(toX / view.width);
    }
    return (toX, toY) => {
      const now = this.view.toPanel(toX, toY);
      if (!player.line) camera.moveBy(start[0] - now[0], start[1] - now[1]);
      else if (Math.hypot(toX - x, toY - y) > KEY_STEP) player.setLine(camera, [start, now]);
      player.draw();
    };
  }

  #press(event) {
    const { camera } = this;
    const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5, 0: 0 }[event.key];
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    if (factor !== undefined) camera.zoomBy(factor);
    else if (event.shiftKey && arrowOf(event)) {
      const [x, y] = arrowOf(event).map((sign) => (4 * KEY_STEP * sign) / this.view.scale);
      camera.moveBy(y, x / camera.aspect);
    } else return;
    event.preventDefault();
    this.player.draw();
  }
}
