// One axis of a plot: its range, its ticks, and where a value lies.

import { roundStep } from "viewer/dom.js";

function extent(values, log) {
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value == null || (log && value <= 0)) continue;
    [low, high] = [Math.min(low, value), Math.max(high, value)];
  }
  return low <= high ? [low, high] : [log ? 0.1 : 0, 1];
}

/** Fits `values`, with a `margin` as a share of their span, between two `pixels`. */
export function makeAxis({ values, range, log, margin, pixels: [from, to], spacing }) {
  const [forward, back] = log ? [Math.log10, (x) => 10 ** x] : [(x) => x, (x) => x];
  const fitted = extent(values, log).map(forward);
  const [least, most] = fitted.map((end, i) => (range[i] == null ? end : forward(range[i])));
  const pad = margin * (most - least) || (most === least ? Math.abs(most) / 10 || 1 : 0);
  const low = range[0] == null ? least - pad : least;
  const high = range[1] == null ? most + pad : most;
  const span = high - low || 1;
  const whole = log ? Math.abs(span) > 1 : values.every((x) => x == null || Number.isInteger(x));
  const rough = roundStep((Math.abs(span) * spacing) / Math.max(Math.abs(to - from), spacing));
  const step = whole ? Math.max(rough, 1) : rough;
  const first = Math.ceil(Math.min(low, high) / step - 1e-9);
  const count = Math.floor(Math.max(low, high) / step + 1e-9) - first + 1;
  return {
    ticks: Array.from({ length: count }, (_, i) => back((first + i) * step)),
    place: (value) => from + ((forward(value) - low) / span) * (to - from),
    valueAt: (pixel) => back(low + ((pixel - from) / (to - from)) * span),
  };
}
