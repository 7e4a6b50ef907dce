// Lines and text over a picture. Contexts here draw in CSS pixels.

import { css } from "viewer/colours.js";
import { brief, roundStep } from "viewer/dom.js";
import { geometryOf, toPicture } from "viewer/geometry.js";

const FONT = "12px system-ui, sans-serif";

function write(context, text, x, y, align, colour = "#fff") {
  Object.assign(context, { font: FONT, textAlign: align, textBaseline: "middle", lineWidth: 3 });
  Object.assign(context, { strokeStyle: "#000", fillStyle: colour, lineJoin: "round" });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

/** A line through screen points, broken at each null. */
export function stroke(context, points, colour, width = 1.5, dashes = []) {
  Object.assign(context, { strokeStyle: colour, lineWidth: width });
  context.setLineDash(dashes);
  context.beginPath();
  points.forEach((point, i) => {
    if (point) context[points[i - 1] ? "lineTo" : "moveTo"](...point);
  });
  context.stroke();
  context.setLineDash([]);
}

export function drawMarks(context, view, { style, colour }, points) {
  const places = points.map((point) => (point.includes(null) ? null : view.toScreen(point)));
  const ink = css(colour);
  if (style === "line" || style === "path") stroke(context, places, ink);
  if (style === "line") return;
  places.forEach((place, index) => {
    if (!place) return;
    const [x, y] = place;
    if (style === "crosses") {
      stroke(context, [[x - 8, y], [x + 8, y], null, [x, y - 8], [x, y + 8]], ink, 2);
      return;
    }
    Object.assign(context, { strokeStyle: ink, fillStyle: ink, lineWidth: 2 });
    context.beginPath();
    context.arc(x, y, style === "rings" ? 11 : 3, 0, 2 * Math.PI);
    context[style === "rings" ? "stroke" : "fill"]();
    if (style === "path") write(context, String(index + 1), x + 5, y - 8, "left", ink);
  });
}

/** Ticks down the left edge, in millimetres from the row `zero`. */
export function drawRuler(context, view, millimetres, zero) {
  const perMillimetre = view.scale / millimetres;
  const step = roundStep(32 / perMillimetre);
  const origin = view.toScreen([zero, 0])[1];
  const first = Math.ceil((8 - origin) / perMillimetre / step);
  for (let tick = first; origin + tick * step * perMillimetre < view.height - 6; tick++) {
    const y = origin + tick * step * perMillimetre;
    context.fillStyle = "#fff";
    context.fillRect(0, y - 0.5, 7, 1);
    write(context, brief(tick * step) + (tick === first ? " mm" : ""), 10, y, "left");
  }
}

/** Where a volume's other two slices cross this one. */
export function drawCrossings(context, view, layer, stream, slices) {
  const geometry = geometryOf(layer, stream);
  const [depth, line] = [0, 1, 2]
    .filter((axis) => axis !== layer.cut)
    .map((axis) => slices[axis] / (stream.shape[axis] - 1 || 1));
  const along = Array.from({ length: 33 }, (_, i) => i / 32);
  for (const place of [(at) => [depth, at], (at) => [at, line]]) {
    const points = along.map((at) => view.toScreen(toPicture(geometry, ...place(at))));
    stroke(context, points, css("orange"), 1, [2, 5]);
  }
}

/** The divider of a wipe, at `x`, and the names of its two sides. */
export function drawWipe(context, view, x, [left, right]) {
  stroke(
    context,
    [
      [x, 0],
      [x, view.height],
    ],
    "#fff",
  );
  write(context, left.label, x - 8, 14, "right");
  write(context, right.label, x + 8, 14, "left");
}
