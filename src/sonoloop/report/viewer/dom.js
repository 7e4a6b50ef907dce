// Small helpers for building the page. Text always goes in as text, never as markup.

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== false && value != null) node.setAttribute(name, value === true ? "" : value);
  }
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  fill(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const button = (text, onclick, name) =>
  html("button", { type: "button", onclick, "aria-label": name, title: name }, text);

export const labelled = (text, ...controls) => html("label", {}, text, " ", ...controls);

/** A menu of `[value, text]` pairs. */
export function select(name, options, value, onchange) {
  const items = options.map(([key, text]) => html("option", { value: key }, text));
  const menu = html("select", { "aria-label": name, onchange: () => onchange(menu.value) }, items);
  menu.value = value;
  return menu;
}

export function slider(name, max, value, oninput) {
  const attributes = { type: "range", "aria-label": name, min: 0, max, value };
  const input = html("input", { ...attributes, oninput: () => oninput(input.valueAsNumber) });
  return input;
}

/** Changes a node's text only if it differs, so that a screen reader does not repeat it. */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

export const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);

/** A number in at most four significant digits. */
export function brief(value) {
  if (value == null) return "none";
  if (value !== 0 && Math.abs(value) < 1e-4) return Number(value.toPrecision(2)).toExponential();
  return String(Math.abs(value) >= 1000 ? Math.round(value) : Number(value.toPrecision(4)));
}

/** The least of 1, 2, 5, 10, 20... (or of their tenths) that is at least `least`. */
export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return [1, 2, 5, 10].map((factor) => factor * power).find((step) => step >= least);
}

/** Wraps an async task so that calls made while it runs become one more run afterwards. */
export function coalesced(task) {
  let running = null;
  let again = false;
  async function run() {
    try {
      do {
        again = false;
        await task();
      } while (again);
    } finally {
      running = null;
    }
  }
  return () => {
    again = true;
    running ??= Promise.resolve().then(run);
    return running;
  };
}
