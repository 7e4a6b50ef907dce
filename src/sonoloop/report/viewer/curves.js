// The shapes inside a plot's axes.

import { SCALES } from "viewer/colours.js";
import { html, svg } from "viewer/dom.js";

const MOST_COLUMNS = 2048; // of a heatmap: more are averaged

/** The runs of consecutive indices at which all of `arrays` are finite. */
function runs(...arrays) {
  const found = [[]];
  for (let i = 0; i < arrays[0].length; i++) {
    if (arrays.every((array) => Number.isFinite(array[i]))) found.at(-1).push(i);
    else found.push([]);
  }
  return found.filter((run) => run.length);
}

/** SVG for one series at the positions `xs`. `slot` is its place and count among bars. */
export function drawSeries(series, xs, axes, [slot, slots], floor) {
  const placed = (values, axis) => (values ?? []).map((v) => (v == null ? NaN : axis.place(v)));
  const [y, low, high] = [series.y, series.low, series.high].map((v) => placed(v, axes.y));
  const { style } = series;
  const gap = Math.abs(axes.x.place(xs[0] + (xs[1] - xs[0] || 1)) - axes.x.place(xs[0]));
  const bar = style === "bars" ? (0.8 * gap) / slots : 0;
  const x = placed(xs, axes.x).map((at) => at + bar * (slot - (slots - 1) / 2));
  const point = (i, heights) => `${x[i].toFixed(1)} ${heights[i].toFixed(1)}`;
  const through = (run, heights) => run.map((i) => point(i, heights)).join("L");
  const path = (kind, parts, more) => svg("path", { class: kind, d: parts.join(""), ...more });
  const [known, bounded] = [runs(x, y), runs(x, low, high)];
  const shapes = [];
  if (bar) {
    const bars = known.flat().map((i) => `M${point(i, y)}V${floor}`);
    shapes.push(path("bars", bars, { "stroke-width": bar }));
  }
  if (bar || style === "dots") {
    shapes.push(
      path(
        "whiskers",
        bounded.flat().map((i) => `M${point(i, low)}L${point(i, high)}`),
      ),
    );
  } else {
    const band = (run) => `M${through(run, low)}L${through(run.toReversed(), high)}Z`;
    shapes.push(path(style === "band" ? "band alone" : "band", bounded.map(band)));
  }
  if (["line", "dashed", "marked"].includes(style)) {
    shapes.push(
      path(
        `line ${style}`,
        known.map((run) => `M${through(run, y)}h0`),
      ),
    );
  }
  if (style === "dots" || style === "marked") {
    const dots = known.flat().map((i) => `M${point(i, y)}h0`);
    shapes.push(path("dots", dots, { "stroke-width": dots.length > 150 ? 3 : 6 }));
  }
  return shapes;
}

/** A heatmap's picture as a data address. */
export async function heatmapImage({ frames, scale }, store) {
  const [rows, columns] = store.streams[frames].shape;
  const levels = await store.picture(frames, 0);
  const image = new ImageData(Math.min(columns, MOST_COLUMNS), rows);
  const pixels = new Uint32Array(image.data.buffer);
  const colours = new Uint32Array(SCALES[scale].buffer);
  const edge = (x) => Math.floor((x * columns) / image.width);
  for (let row = 0; row < rows; row++) {
    for (let x = 0; x < image.width; x++) {
      let total = 0;
      for (let column = edge(x); column < edge(x + 1); column++)
        total += levels[row * columns + column];
      pixels[row * image.width + x] = colours[Math.round(total / (edge(x + 1) - edge(x)))];
    }
  }
  const canvas = html("canvas", { width: image.width, height: rows });
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas.toDataURL();
}

/** The coordinates of a heatmap's outer edges, along x and along y. */
export function heatmapEdges({ frames, x, y }, store) {
  const [rows, columns] = store.streams[frames].shape;
  const edges = ([first, last], count) => {
    const half = (count > 1 ? (last - first) / (count - 1) : 1) / 2;
    return [first - half, last + half];
  };
  return { x: edges(x, columns), y: edges(y, rows) };
}
