// Which part of a panel is in view. Linked panels share one camera.

import { clamp } from "viewer/dom.js";
import { Points } from "viewer/sampling.js";

const MOST_ZOOM = 32;
const MOST_PIXELS = 500_000; // of one canvas: more would slow playback down

export class Camera {
  #raster = null;

  /** `bounds` is the box to fit, and `aspect` is a pixel's width over its height. */
  constructor(bounds, aspect) {
    this.bounds = bounds;
    this.aspect = aspect;
    this.fit();
  }

  fit() {
    const { top, left, height, width } = this.bounds;
    this.zoom = 1;
    this.centre = [top + height / 2, left + width / 2];
  }

  /** Zooms by `factor`, keeping the point `fixed` where it is. */
  zoomBy(factor, fixed = this.centre) {
    const zoom = clamp(this.zoom * factor, 1, MOST_ZOOM);
    const kept = this.zoom / zoom;
    this.centre = this.centre.map((at, axis) => fixed[axis] + (at - fixed[axis]) * kept);
    this.zoom = zoom;
    this.moveBy(0, 0);
  }

  moveBy(rows, columns) {
    const { top, left, height, width } = this.bounds;
    const margin = 0.5 / this.zoom;
    this.centre = [
      clamp(this.centre[0] + rows, top + margin * height, top + (1 - margin) * height),
      clamp(this.centre[1] + columns, left + margin * width, left + (1 - margin) * width),
    ];
  }

  /** How a box of `width` by `height` CSS pixels shows the panel. */
  project({ width, height }) {
    const { bounds, aspect, centre } = this;
    const scale = this.zoom * Math.min(height / bounds.height, width / bounds.width / aspect);
    return {
      width,
      height,
      scale, // CSS pixels a row
      toScreen: ([row, column]) => [
        width / 2 + (column - centre[1]) * scale * aspect,
        height / 2 + (row - centre[0]) * scale,
      ],
      toPanel: (x, y) => [
        centre[0] + (y - height / 2) / scale,
        centre[1] + (x - width / 2) / scale / aspect,
      ],
    };
  }

  /** Frees the memory of the last `raster`. */
  forget() {
    this.#raster = null;
  }

  /** The canvas pixels of a projection, as points of the panel. */
  raster(view) {
    const key = [Math.round(view.width), Math.round(view.height), this.zoom, this.centre].join();
    if (this.#raster?.key === key) return this.#raster;
    // A picture that is shrunk to fit is drawn larger first, so that its speckle does not alias.
    const wanted = Math.max(devicePixelRatio, Math.min(1 / view.scale, 2));
    const density = Math.min(wanted, Math.sqrt(MOST_PIXELS / view.width / view.height));
    const [width, height] = [Math.round(view.width * density), Math.round(view.height * density)];
    const [top, left] = view.toPanel(0, 0);
    const [bottom, right] = view.toPanel(view.width, view.height);
    const [rows, columns] = [new Float32Array(width * height), new Float32Array(width * height)];
    for (let x = 0; x < width; x++) columns[x] = left + ((x + 0.5) / width) * (right - left);
    for (let y = 0; y < height; y++) {
      rows.fill(top + ((y + 0.5) / height) * (bottom - top), y * width, (y + 1) * width);
      columns.copyWithin(y * width, 0, width);
    }
    this.#raster = { key, width, height, density, points: new Points(rows, columns) };
    return this.#raster;
  }
}
