// Scan conversion: a layer's levels at any set of points in a panel.

import { geometryOf, planeShape, toLines } from "viewer/geometry.js";

export const OUTSIDE = -1;
export const HALF = 128; // the level from which a mask is on

/** The indices, of all or `among` some, at which `values` reach `least`. */
function indicesOf(values, least, among) {
  const found = new Int32Array((among ?? values).length);
  let count = 0;
  for (let n = 0; n < found.length; n++) {
    const i = among ? among[n] : n;
    if (values[i] >= least) found[count++] = i;
  }
  return found.subarray(0, count);
}

/** For each point, the sample above and left of it, and how far on it lies, in 256ths. */
function locate(geometry, [rows, columns], smooth, points) {
  const { depths, lines } = toLines(geometry, points);
  // A rectangle's outermost pixels are drawn whole.
  const reach = (side, extent) =>
    geometry.kind === "Linear" ? 0.5 + 0.5 / (side - 1 || extent) : 0.5;
  const deep = reach(rows, geometry.bottom - geometry.top);
  const wide = reach(columns, geometry.right - geometry.left);
  const corner = new Int32Array(depths.length).fill(OUTSIDE);
  const [down, across] = [new Uint8Array(depths.length), new Uint8Array(depths.length)];
  const shift = smooth ? 0 : 0.5;
  for (let i = 0; i < depths.length; i++) {
    if (Math.abs(depths[i] - 0.5) > deep || Math.abs(lines[i] - 0.5) > wide) continue;
    const row = Math.min(Math.max(depths[i] * (rows - 1) + shift, 0), rows - 1);
    const column = Math.min(Math.max(lines[i] * (columns - 1) + shift, 0), columns - 1);
    corner[i] = (row | 0) * columns + (column | 0);
    if (smooth) {
      down[i] = (row - (row | 0)) * 256;
      across[i] = (column - (column | 0)) * 256;
    }
  }
  return { corner, down, across, width: columns, inside: indicesOf(corner, 0) };
}

/** The slice of a volume at `position` along the axis `cut`. */
function slice(levels, shape, cut, position) {
  const strides = [shape[1] * shape[2], shape[2], 1];
  const [down, across] = [0, 1, 2].filter((axis) => axis !== cut);
  const plane = new Uint8Array(shape[down] * shape[across]);
  for (let row = 0, i = 0; row < shape[down]; row++) {
    const start = Math.min(position, shape[cut] - 1) * strides[cut] + row * strides[down];
    for (let column = 0; column < shape[across]; column++) {
      plane[i++] = levels[start + column * strides[across]];
    }
  }
  return plane;
}

/** Points of a panel, which remember where they fall in each layer. */
export class Points {
  #located = new Map();
  #covered = new Map();

  constructor(rows, columns) {
    this.rows = rows;
    this.columns = columns;
    // Filled anew for each picture: making them anew would keep the garbage collector busy.
    this.levels = new Int16Array(rows.length);
    this.pixels = new Uint8ClampedArray(4 * rows.length);
  }

  /**
   * The level at each point, or OUTSIDE. `slices` is the position along each axis of a volume.
   * With `only`, the indices of some points, the others count as outside. The next call overwrites it.
   */
  sample(layer, stream, picture, slices, only) {
    const place = [geometryOf(layer, stream), planeShape(layer, stream), layer.smooth];
    const key = JSON.stringify(place);
    if (!this.#located.has(key)) this.#located.set(key, locate(...place, this));
    const { corner, down, across, width, inside } = this.#located.get(key);
    const { cut } = layer;
    const levels = cut == null ? picture : slice(picture, stream.shape, cut, slices[cut]);
    const result = this.levels.fill(OUTSIDE);
    const wanted = only ?? inside;
    for (let n = 0; n < wanted.length; n++) {
      const i = wanted[n];
      const at = corner[i];
      if (at === OUTSIDE) continue;
      const x = across[i];
      const y = down[i];
      const right = x ? 1 : 0;
      const below = y ? at + width : at;
      const upper = levels[at] * (256 - x) + levels[at + right] * x;
      const lower = levels[below] * (256 - x) + levels[below + right] * x;
      result[i] = (upper * (256 - y) + lower * y + 32768) >> 16;
    }
    return result;
  }

  /** The indices of the points that a mask covers. Those of a still mask are remembered. */
  covered(layer, stream, picture, slices, only) {
    const find = () => indicesOf(this.sample(layer, stream, picture, slices, only), HALF, only);
    if (stream.count !== 1 || layer.cut != null || only) return find();
    if (!this.#covered.has(layer)) this.#covered.set(layer, find());
    return this.#covered.get(layer);
  }
}
