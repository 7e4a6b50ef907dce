// Colours on pictures, which are always dark. page.css has the same hues for plots.

import { brief, html } from "viewer/dom.js";

export const COLOURS = {
  blue: [96, 165, 250],
  orange: [251, 146, 60],
  green: [74, 222, 128],
  purple: [200, 140, 255],
  red: [255, 99, 99],
  cyan: [60, 220, 255],
  yellow: [255, 220, 40],
  grey: [160, 168, 180],
};

// Evenly spaced stops. report/panels.py has the same "heat", for videos.
const STOPS = {
  grey: ["#000000", "#ffffff"],
  heat: ["#000000", "#501478", "#be3750", "#fa8c14", "#ffffaa"],
  flow: ["#aaffff", "#146eff", "#000000", "#eb281e", "#ffff78"],
};

function table(stops) {
  const channel = (stop, index) => Number.parseInt(stops[stop].substr(1 + 2 * index, 2), 16);
  return Uint8Array.from({ length: 4 * 256 }, (_, entry) => {
    if (entry % 4 === 3) return 255;
    const along = (Math.floor(entry / 4) / 255) * (stops.length - 1);
    const stop = Math.min(Math.floor(along), stops.length - 2);
    const [from, to] = [channel(stop, entry % 4), channel(stop + 1, entry % 4)];
    return Math.round(from + (to - from) * (along - stop));
  });
}

/** For each scale, the RGBA of its 256 levels. */
export const SCALES = Object.fromEntries(
  Object.entries(STOPS).map(([name, stops]) => [name, table(stops)]),
);

export const css = (colour) => `rgb(${COLOURS[colour].join(" ")})`;

/** The legend of a layer or heatmap, whose pictures are those of `stream`. */
export function colourBar({ scale, unit }, stream) {
  const bar = html("i", { style: `background: linear-gradient(to right, ${STOPS[scale]})` });
  const ends = [brief(stream.low), bar, `${brief(stream.high)} ${unit}`];
  return html("div", { class: "colour-bar" }, ends);
}
