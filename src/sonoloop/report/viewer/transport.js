// The cine control, and the keys that do the same from anywhere on the page.

import { button, capitalised, html, select, setText, slider } from "viewer/dom.js";

const SPEEDS = [0.1, 0.25, 0.5, 1, 2, 4];
const LEAP = 10; // frames

/** Fills `element`. `describe(frame)` gives a line of text; `words` name the two states. */
export function addTransport(element, cursor, { describe, jumps = {}, words, speeds = true }) {
  const { step } = cursor;
  const toggle = button("", () => cursor.toggle());
  const position = slider(`${capitalised(step)} slider`, 0, 0, (frame) => cursor.seek(frame));
  const number = html("input", {
    type: "number",
    "aria-label": `${capitalised(step)} number`,
    onfocus: () => cursor.seek(cursor.frame),
    onchange: () => cursor.seek(number.value ? cursor.indexOf(number.valueAsNumber) : cursor.frame),
  });
  const [last, caption, printed] = [html("span"), html("p"), html("p", { class: "printed" })];
  const speed = select(
    "Speed",
    SPEEDS.map((x) => [x, `${x}×`]),
    1,
    (factor) => {
      cursor.speed = Number(factor);
    },
  );
  const leads = Object.entries(jumps).map(([name, frame]) =>
    button(name, () => cursor.seek(frame)),
  );
  toggle.className = "toggle";
  element.hidden = false;
  element.replaceChildren(
    html(
      "div",
      { class: "tools control" },
      toggle,
      button("‹", () => cursor.seek(cursor.frame - 1), `Previous ${step}`),
      button("›", () => cursor.seek(cursor.frame + 1), `Next ${step}`),
      html("label", {}, `${capitalised(step)} `, number, last),
      position,
      speeds && speed,
      leads,
    ),
    printed,
    caption,
  );
  cursor.follow(() => {
    const { frame, length } = cursor;
    const shown = length ? cursor.number(frame) : "";
    setText(toggle, words[Number(cursor.playing)]);
    setText(last, length ? ` of ${cursor.number(0)}–${cursor.number(length - 1)}` : "");
    setText(caption, length ? describe(frame) : "");
    setText(printed, `The pictures show ${step} ${shown}.`);
    Object.assign(position, { max: Math.max(length - 1, 0), value: frame, ariaValueText: shown });
    if (number.value !== String(shown)) number.value = shown;
  });
}

/** `current()` gives the cursor that the keys move. Form fields keep their own keys. */
export function listenForKeys(current) {
  addEventListener("keydown", (event) => {
    const { key, target } = event;
    const cursor = current();
    const modified = event.ctrlKey || event.metaKey || event.altKey || event.shiftKey;
    if (!cursor || modified || event.defaultPrevented) return;
    if (target.matches("select, input:not([type=checkbox])")) return;
    const { frame, length } = cursor;
    const moves = { ArrowLeft: frame - 1, ArrowRight: frame + 1, Home: 0, End: length - 1 };
    const wanted = { ...moves, "[": frame - LEAP, "]": frame + LEAP }[key];
    if (wanted !== undefined) cursor.seek(wanted);
    else if (key === " " && !target.matches("button, input")) cursor.toggle();
    else return;
    event.preventDefault();
  });
}
