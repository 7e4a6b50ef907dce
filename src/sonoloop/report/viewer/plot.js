// A plot that fits its width, marks the current frame, and leads to any other.

import { makeAxis } from "viewer/axis.js";
import { COLOURS, colourBar } from "viewer/colours.js";
import { drawSeries, heatmapEdges, heatmapImage } from "viewer/curves.js";
import { brief, html, setText, svg } from "viewer/dom.js";
import { listen } from "viewer/gestures.js";

const HEIGHT = 210;
const PAPER = 760; // CSS pixels across a printed page
const MARGIN = { left: 50, right: 12, top: 8, bottom: 40 };
const PALETTE = Object.keys(COLOURS);
let plotsMade = 0;

/** The index of the value nearest to `target`. */
function nearest(values, target) {
  let best = 0;
  values.forEach((value, i) => {
    if (Math.abs(value - target) < Math.abs(values[best] - target)) best = i;
  });
  return best;
}

export class Plot {
  #image = null;

  constructor(parent, layout, store, cursor, timed) {
    Object.assign(this, { layout, store, cursor, id: `plot-${plotsMade++}` });
    this.tied = layout.tied && timed;
    this.colours = layout.series.map((s, i) => `var(--${s.colour ?? PALETTE[i % PALETTE.length]})`);
    this.readouts = layout.series.map(() => html("output", { "aria-live": "off" }));
    this.marker = svg("line", { class: "marker", y1: MARGIN.top, y2: HEIGHT - MARGIN.bottom });
    this.canvas = svg("svg", { role: "img", "aria-label": layout.y_label });
    this.element = html(
      "figure",
      { class: this.tied ? "plot tied" : "plot" },
      html("figcaption", {}, layout.y_label),
      this.canvas,
      this.#legend(),
    );
    parent.append(this.element);
    new ResizeObserver(() => {
      if (this.element.clientWidth !== this.width) this.draw();
    }).observe(this.element);
    // Paper is laid out without a resize, and a plot that is only scaled has tiny labels.
    addEventListener("beforeprint", () => this.draw(PAPER / Math.min(parent.children.length, 2)));
    addEventListener("afterprint", () => this.draw());
    if (layout.heatmap) {
      heatmapImage(layout.heatmap, store).then((address) => {
        this.#image = address;
        this.draw();
      });
    }
    if (!this.tied) return;
    const seek = (x) => cursor.seek(nearest(this.positions, this.axes.x.valueAt(x)));
    listen(this.canvas, {
      grab: (x) => {
        seek(x);
        return seek;
      },
    });
    cursor.follow(() => this.#mark());
  }

  #legend() {
    const { series, events, heatmap } = this.layout;
    const key = (style, colour, ...text) =>
      html("span", {}, html("i", { class: `key ${style}`, style: `color: ${colour}` }), ...text);
    return html(
      "div",
      { class: "legend" },
      series.map((s, i) => s.label && key(s.style, this.colours[i], s.label, this.readouts[i])),
      Object.keys(events).map((name, i) => key("event", this.#eventColour(i), name)),
      heatmap?.unit && colourBar(heatmap, this.store.streams[heatmap.frames]),
    );
  }

  #eventColour(index) {
    return `var(--${PALETTE[(this.layout.series.length + index) % PALETTE.length]})`;
  }

  #fitAxes(xs, edges) {
    const { layout, width } = this;
    const bars = layout.series.some(({ style }) => style === "bars");
    const named = layout.x_names.length ? [-0.5, layout.x_names.length - 0.5] : null;
    const heights = layout.series.flatMap(({ y, low, high }) => [y, low ?? [], high ?? []].flat());
    const spanned = this.tied ? this.positions : [];
    const x = makeAxis({
      values: [xs.flat(), spanned, edges?.x ?? []].flat(),
      range: named ?? layout.x_range,
      log: layout.log_x,
      margin: edges ? 0 : bars ? 0.5 / Math.max(xs[0].length - 1, 1) : 0.015,
      pixels: [MARGIN.left, width - MARGIN.right],
      spacing: 42,
    });
    const y = makeAxis({
      values: [heights, edges?.y ?? [], bars ? [0] : []].flat(),
      range: layout.y_range,
      log: layout.log_y,
      margin: edges ? 0 : 0.06,
      pixels: [HEIGHT - MARGIN.bottom, MARGIN.top],
      spacing: 26,
    });
    if (named) x.ticks = layout.x_names.map((_, index) => index);
    else if (this.tied && !layout.x) x.ticks = x.ticks.filter(Number.isInteger);
    return { x, y };
  }

  draw(width = this.element.clientWidth) {
    const { layout, cursor } = this;
    this.width = width;
    if (!this.width) return;
    const numbers = (length) =>
      Array.from({ length }, (_, i) => (this.tied ? cursor.number(i) : i));
    this.positions = layout.x ?? numbers(cursor.length);
    const xs = layout.series.map((series) => series.x ?? layout.x ?? numbers(series.y.length));
    const edges = layout.heatmap && heatmapEdges(layout.heatmap, this.store);
    this.axes = this.#fitAxes(xs, edges);
    const [left, right] = [MARGIN.left, this.width - MARGIN.right];
    const [top, bottom] = [MARGIN.top, HEIGHT - MARGIN.bottom];
    const box = { x: left, y: top, width: Math.max(right - left, 0), height: bottom - top };
    const bars = layout.series.filter(({ style }) => style === "bars");
    const floor = layout.log_y ? bottom : this.axes.y.place(0);
    const curves = layout.series.map((series, i) => {
      const shapes = drawSeries(
        series,
        xs[i],
        this.axes,
        [bars.indexOf(series), bars.length],
        floor,
      );
      return svg("g", { style: `color: ${this.colours[i]}` }, shapes);
    });
    const events = Object.values(layout.events).map((times, i) => {
      const d = times.map((time) => `M${this.axes.x.place(time)} ${top}V${bottom}`).join("");
      return svg("path", { class: "event", d, style: `color: ${this.#eventColour(i)}` });
    });
    // The first series is the one that matters, so it is drawn last.
    const inside = [this.#image && this.#heatmap(edges), ...events, ...curves.reverse()];
    this.canvas.setAttribute("viewBox", `0 0 ${this.width} ${HEIGHT}`);
    this.canvas.replaceChildren(
      svg("clipPath", { id: this.id }, svg("rect", box)),
      ...this.#ticks(left, right, bottom),
      svg("g", { "clip-path": `url(#${this.id})` }, inside),
      svg("rect", { class: "frame", ...box }),
    );
    if (this.tied) this.canvas.append(this.marker);
    if (this.tied) this.#mark();
  }

  #ticks(left, right, bottom) {
    const { x, y } = this.axes;
    const { x_label, x_names } = this.layout;
    const text = (words, at, height, anchor) =>
      svg("text", { x: at, y: height, "text-anchor": anchor }, words);
    const grid = y.ticks.map((tick) => `M${left} ${y.place(tick)}H${right}`);
    const marks = x.ticks.map((tick) => `M${x.place(tick)} ${bottom}v4`);
    return [
      svg("path", { class: "grid", d: [...grid, ...marks].join("") }),
      ...y.ticks.map((tick) => text(brief(tick), left - 6, y.place(tick) + 4, "end")),
      ...x.ticks.map((tick) =>
        text(x_names[tick] ?? brief(tick), x.place(tick), bottom + 17, "middle"),
      ),
      text(
        x_label || (this.tied ? this.cursor.step : ""),
        (left + right) / 2,
        HEIGHT - 5,
        "middle",
      ),
    ];
  }

  #heatmap(edges) {
    const [x0, x1] = edges.x.map(this.axes.x.place);
    const [y0, y1] = edges.y.map(this.axes.y.place);
    const columns = this.store.streams[this.layout.heatmap.frames].shape[1];
    return svg("image", {
      href: this.#image,
      width: 1,
      height: 1,
      preserveAspectRatio: "none",
      transform: `matrix(${x1 - x0} 0 0 ${y1 - y0} ${x0} ${y0})`,
      style: columns < this.width ? "image-rendering: pixelated" : null,
    });
  }

  #mark() {
    if (!this.axes) return;
    const { frame } = this.cursor;
    const x = this.axes.x.place(this.layout.x?.[frame] ?? this.cursor.number(frame));
    for (const end of ["x1", "x2"]) this.marker.setAttribute(end, Number.isFinite(x) ? x : -9);
    this.layout.series.forEach((series, i) => {
      const isRead = !series.x && series.style !== "band" && frame < series.y.length;
      setText(this.readouts[i], isRead ? `: ${brief(series.y[frame])}` : "");
    });
  }
}
