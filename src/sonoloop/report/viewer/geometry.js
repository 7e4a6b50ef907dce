// Where a layer's samples lie in a panel. It mirrors acoustics/geometry.py.

const RADIANS = Math.PI / 180;

/** The (rows, columns) of a layer's picture, or of its slice through a volume. */
export const planeShape = (layer, stream) => stream.shape.filter((_, axis) => axis !== layer.cut);

/** A layer's geometry. Without one, its pixels are the panel's. */
export function geometryOf(layer, stream) {
  const [rows, columns] = planeShape(layer, stream);
  const [right, bottom] = [columns - 1 || 1e-6, rows - 1 || 1e-6];
  return layer.geometry ?? { kind: "Linear", left: 0, right, top: 0, bottom };
}

/** The (row, column) of a position on the lines, where `depth` and `line` run from 0 to 1. */
export function toPicture(geometry, depth, line) {
  const across = geometry.left + line * (geometry.right - geometry.left);
  if (geometry.kind === "Linear") {
    return [geometry.top + depth * (geometry.bottom - geometry.top), across];
  }
  const radius = geometry.near + depth * (geometry.far - geometry.near);
  return [
    geometry.y + radius * Math.cos(across * RADIANS),
    geometry.x + (radius * Math.sin(across * RADIANS)) / geometry.aspect,
  ];
}

/** The inverse of `toPicture`, for arrays of points. */
export function toLines(geometry, { rows, columns }) {
  const depths = new Float32Array(rows.length);
  const lines = new Float32Array(rows.length);
  const span = geometry.right - geometry.left;
  const middle = (geometry.left + geometry.right) / 2;
  const [cos, sin] = [Math.cos(middle * RADIANS), Math.sin(middle * RADIANS)];
  for (let i = 0; i < rows.length; i++) {
    if (geometry.kind === "Linear") {
      depths[i] = (rows[i] - geometry.top) / (geometry.bottom - geometry.top);
      lines[i] = (columns[i] - geometry.left) / span;
    } else {
      const down = rows[i] - geometry.y;
      const across = (columns[i] - geometry.x) * geometry.aspect;
      const turn = Math.atan2(across * cos - down * sin, down * cos + across * sin) / RADIANS;
      const radius = Math.sqrt(down * down + across * across);
      depths[i] = (radius - geometry.near) / (geometry.far - geometry.near);
      lines[i] = 0.5 + turn / span;
    }
  }
  return { depths, lines };
}

/** The box that holds the pictures of all `panels`. */
export function boundsOf(panels, streams) {
  const points = panels.flatMap(({ picture }) => {
    const stream = streams[picture.frames];
    const geometry = geometryOf(picture, stream);
    const margin = picture.geometry ? 0 : 0.5;
    return Array.from({ length: 65 }, (_, i) => i / 64)
      .flatMap((line) => [toPicture(geometry, 0, line), toPicture(geometry, 1, line)])
      .flatMap(([row, column]) => [-margin, margin].map((by) => [row + by, column + by]));
  });
  const [rows, columns] = [0, 1].map((axis) => points.map((point) => point[axis]));
  const [top, left] = [Math.min(...rows), Math.min(...columns)];
  return { top, left, height: Math.max(...rows) - top, width: Math.max(...columns) - left };
}
