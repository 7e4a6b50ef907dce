// Turns a panel's picture and overlays into coloured pixels.

import { COLOURS, SCALES } from "viewer/colours.js";
import { OUTSIDE } from "viewer/sampling.js";

const HALF = 128; // the level at which a mask is on
const TINT = 0.4;
const SCALE_OVERLAY = 0.65;
const HATCH = { period: 7, ground: [30, 38, 56] };

function blend(pixels, point, colours, at, opacity) {
  for (let channel = 0; channel < 3; channel++) {
    pixels[4 * point + channel] += opacity * (colours[at + channel] - pixels[4 * point + channel]);
  }
}

// Each takes the overlay's level at every point, and the raster's width and pixels a CSS pixel.
const STYLES = {
  tint(pixels, levels, { colour, where }) {
    const opacity = where == null ? TINT : 1;
    for (let i = 0; i < levels.length; i++) {
      if (levels[i] >= HALF) blend(pixels, i, COLOURS[colour], 0, opacity);
    }
  },
  outline(pixels, levels, { colour }, { width, density }) {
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
  hatch(pixels, levels, { colour }, { width, density }) {
    for (let i = 0; i < levels.length; i++) {
      if (levels[i] < HALF) continue;
      blend(pixels, i, HATCH.ground, 0, 1);
      const diagonal = ((i % width) + Math.floor(i / width)) / density;
      if (diagonal % HATCH.period < 1.5) blend(pixels, i, COLOURS[colour], 0, 0.7);
    }
  },
  scale(pixels, levels, { layer, where }) {
    const colours = SCALES[layer.scale];
    const opacity = where == null ? SCALE_OVERLAY : 1;
    for (let i = 0; i < levels.length; i++) {
      if (levels[i] !== OUTSIDE) blend(pixels, i, colours, 3 * levels[i], opacity);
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

/** RGBA at the `points` of a raster, from the `pictures` that `gather` gave. */
export function paint(panel, pictures, raster, { store, switches, slices }) {
  const { points } = raster;
  const sample = (layer, index, smooth) =>
    points.sample(layer, store.streams[index], pictures.get(index), slices, smooth);
  const pixels = new Uint8ClampedArray(4 * points.length);
  if (!pictures.get(panel.picture.frames)) return pixels;
  const base = sample(panel.picture, panel.picture.frames);
  const colours = SCALES[panel.picture.scale];
  for (let i = 0; i < base.length; i++) {
    pixels[4 * i + 3] = 255;
    if (base[i] === OUTSIDE) continue;
    pixels[4 * i] = colours[3 * base[i]];
    pixels[4 * i + 1] = colours[3 * base[i] + 1];
    pixels[4 * i + 2] = colours[3 * base[i] + 2];
  }
  for (const overlay of shownOf(panel, "Overlay", switches)) {
    const { layer, where } = overlay;
    if (!pictures.get(layer.frames)) continue;
    const levels = sample(layer, layer.frames);
    if (pictures.get(where)) {
      const mask = sample(layer, where, false);
      for (let i = 0; i < mask.length; i++) if (mask[i] < HALF) levels[i] = OUTSIDE;
    }
    STYLES[overlay.style](pixels, levels, overlay, raster);
  }
  return pixels;
}
