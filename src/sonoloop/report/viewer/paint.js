// Turns a panel's picture and overlays into coloured pixels.

import { COLOURS, SCALES } from "viewer/colours.js";
import { HALF, OUTSIDE } from "viewer/sampling.js";

const TINT = 0.4;
const SCALE_OVERLAY = 0.65;
const HATCH = { period: 7, ground: [30, 38, 56] };

function blend(pixels, point, colours, at, opacity) {
  for (let channel = 0; channel < 3; channel++) {
    pixels[4 * point + channel] += opacity * (colours[at + channel] - pixels[4 * point + channel]);
  }
}

// Each takes the overlay's `levels()` at every point or the points that it `covers()`, and the
// raster's width and its pixels to a CSS pixel.
const STYLES = {
  tint(pixels, { covers }, { colour, where }) {
    for (const i of covers()) blend(pixels, i, COLOURS[colour], 0, where == null ? TINT : 1);
  },
  outline(pixels, overlay, { colour }, { width, density }) {
    const levels = overlay.levels();
    const near = Math.round(2 * density);
    const above = near * width;
    for (let i = above; i < levels.length - above; i++) {
      if (levels[i] < HALF) continue;
      const beside = width > 1 ? Math.min(levels[i - near], levels[i + near]) : HALF;
      if (Math.min(beside, levels[i - above], levels[i + above]) < HALF) {
        blend(pixels, i, COLOURS[colour], 0, 1);
      }
    }
  },
  hatch(pixels, { covers }, { colour }, { width, density }) {
    for (const i of covers()) {
      blend(pixels, i, HATCH.ground, 0, 1);
      const diagonal = ((i % width) + Math.floor(i / width)) / density;
      if (diagonal % HATCH.period < 1.5) blend(pixels, i, COLOURS[colour], 0, 0.7);
    }
  },
  scale(pixels, overlay, { layer, where }) {
    const [levels, colours] = [overlay.levels(), SCALES[layer.scale]];
    const opacity = where == null ? SCALE_OVERLAY : 1;
    for (let i = 0; i < levels.length; i++) {
      if (levels[i] !== OUTSIDE) blend(pixels, i, colours, 4 * levels[i], opacity);
    }
  },
};

/** The overlays of a panel that are switched on, of the kind "Overlay" or "Marks". */
export const shownOf = (panel, kind, switches) =>
  panel.overlays.filter((overlay) => overlay.kind === kind && switches.get(overlay.label));

/** Decodes what a panel shows in a frame: a Map from each stream's index to its picture. */
export async function gather(panel, frame, { store, switches }) {
  const overlays = shownOf(panel, "Overlay", switches);
  const wanted = [panel.picture.frames, ...overlays.flatMap((o) => [o.layer.frames, o.where])];
  const indices = wanted.filter((index) => index != null);
  const pictures = await Promise.all(indices.map((index) => store.picture(index, frame)));
  return new Map(indices.map((index, order) => [index, pictures[order]]));
}

const masks = new WeakMap();

/** The layer that places an overlay's `where`. */
function maskOf(overlay) {
  const { layer, where } = overlay;
  if (!masks.has(overlay)) masks.set(overlay, { ...layer, frames: where, smooth: false });
  return masks.get(overlay);
}

/** RGBA at the `points` of a raster, from the `pictures` that `gather` gave, until the next call. */
export function paint(panel, pictures, raster, { store, switches, slices }) {
  const { points } = raster;
  const source = (layer) => [
    layer,
    store.streams[layer.frames],
    pictures.get(layer.frames),
    slices,
  ];
  const { pixels } = points;
  if (!pictures.get(panel.picture.frames)) return pixels.fill(0);
  const base = points.sample(...source(panel.picture));
  const colours = new Uint32Array(SCALES[panel.picture.scale].buffer);
  const [black] = new Uint32Array(SCALES.grey.buffer);
  const words = new Uint32Array(pixels.buffer);
  for (let i = 0; i < base.length; i++) words[i] = base[i] === OUTSIDE ? black : colours[base[i]];
  for (const overlay of shownOf(panel, "Overlay", switches)) {
    if (!pictures.get(overlay.layer.frames)) continue;
    const only = pictures.get(overlay.where) && points.covered(...source(maskOf(overlay)));
    const levels = () => points.sample(...source(overlay.layer), only);
    const covers = () => points.covered(...source(overlay.layer), only);
    STYLES[overlay.style](pixels, { levels, covers }, overlay, raster);
  }
  return pixels;
}
