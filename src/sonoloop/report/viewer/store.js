// The pictures embedded in a report, decoded when they are first asked for.

const MOST_CACHED = 256 * 2 ** 20; // bytes

function bytesOf(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
}

async function inflate(blob) {
  const stream = blob.stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

const scratch = document.createElement("canvas").getContext("2d", { willReadFrequently: true });

/** A picture that was stored shrunk comes back at its full size. */
async function greyLevels(blob, width, height) {
  const image = await createImageBitmap(blob);
  if (scratch.canvas.width < width) scratch.canvas.width = width;
  if (scratch.canvas.height < height) scratch.canvas.height = height;
  scratch.drawImage(image, 0, 0, width, height);
  image.close();
  const { data } = scratch.getImageData(0, 0, width, height);
  const levels = new Uint8Array(width * height);
  for (let i = 0; i < levels.length; i++) levels[i] = data[4 * i];
  return levels;
}

/** The text of a chunk's element, once the browser has read all of it. */
async function embeddedText(index, chunk) {
  const id = `frames-${index}-${chunk}`;
  while (document.readyState === "loading" && !document.getElementById(id)?.nextElementSibling) {
    await new Promise((wake) => setTimeout(wake, 20));
  }
  return document.getElementById(id).textContent;
}

export class EmbeddedStore {
  #cache = new Map();
  #cached = 0;

  /** `textOf(stream, chunk)` promises a chunk of pictures in base 64. */
  constructor({ streams, chunk }, textOf = embeddedText) {
    this.textOf = textOf;
    this.streams = streams;
    this.chunk = chunk;
  }

  /** The levels of a stream's picture, row by row; null past the stream's end. */
  picture(index, frame) {
    const stream = this.streams[index];
    const number = stream.count === 1 ? 0 : frame;
    if (number >= stream.count) return null;
    const key = `${index} ${number}`;
    const entry = this.#cache.get(key) ?? this.#load(index, number);
    this.#cache.delete(key); // a Map keeps its order, so the least recently used comes first
    this.#cache.set(key, entry);
    for (const [oldest, { size }] of this.#cache) {
      if (this.#cached <= MOST_CACHED) break;
      this.#cache.delete(oldest);
      this.#cached -= size;
    }
    return entry.levels;
  }

  #load(index, number) {
    const { shape, exact } = this.streams[index];
    const size = shape.reduce((product, side) => product * side);
    this.#cached += size;
    const levels = this.textOf(index, Math.floor(number / this.chunk)).then((text) => {
      const blob = new Blob([bytesOf(text.split("\n")[number % this.chunk])]);
      return exact ? inflate(blob) : greyLevels(blob, shape.at(-1), size / shape.at(-1));
    });
    return { levels, size };
  }

  /** The points of some marks in a frame. */
  points(marks, frame) {
    return marks.points[marks.points.length === 1 ? 0 : frame] ?? [];
  }
}
