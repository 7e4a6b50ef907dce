// The live page. It asks link/view.py for whatever it lacks, half a second at a time, so a slow
// browser skips pictures and never falls further behind.

import { Controls } from "viewer/controls.js";
import { html } from "viewer/dom.js";
import { Player } from "viewer/player.js";
import { Plot } from "viewer/plot.js";
import { Reel } from "viewer/reel.js";
import { showStatus } from "viewer/status.js";
import { offerThemes } from "viewer/theme.js";
import { addTransport, listenForKeys } from "viewer/transport.js";

const TICK = 400; // milliseconds between updates of the status and the plots
const PATIENCE = 10_000; // milliseconds, after which a request is made anew

const controls = new Controls(document.getElementById("controls"));
let stage = null;
let news = null;
let heard = 0;

function build(layout) {
  const reel = new Reel(layout);
  const [pictures, figures] = [html("div", { class: "player" }), html("div", { class: "plots" })];
  document.querySelector("main").replaceChildren(pictures, figures);
  const describe = (frame) => reel.steps[frame].caption;
  const words = ["Go live", "Freeze"];
  addTransport(document.getElementById("timeline"), reel, { describe, words, speeds: false });
  const key = JSON.stringify(layout);
  reel.follow(() => {
    for (const series of layout.plots.flatMap((plot) => plot.series)) {
      series.y = reel.steps.map(({ values }) => values[series.label]);
    }
  });
  new Player(pictures, layout.player, reel, reel);
  const plots = layout.plots.map((plot) => new Plot(figures, plot, reel, reel, true));
  return { key, reel, plots, plotted: null };
}

function tick() {
  controls.setEnabled(showStatus(news, heard, stage?.reel));
  const newest = stage?.reel.steps.at(-1);
  if (!stage || newest === stage.plotted) return;
  stage.plotted = newest;
  stage.reel.show(stage.reel.frame);
  for (const plot of stage.plots) plot.draw();
}

/** Yields the server's next few answers, each as its header and its pictures. */
async function* ask() {
  const known = new URLSearchParams({ exam: news?.exam ?? "" });
  if (!document.hidden && stage?.reel.playing) {
    known.set("frame", stage.reel.steps.at(-1)?.number ?? -1);
  }
  const reply = await fetch(`/next?${known}`, { signal: AbortSignal.timeout(PATIENCE) }).catch(
    () => null,
  );
  if (!reply?.ok) return;
  const read = exactReader(reply.body);
  for (let start = await read(8); start; start = await read(8)) {
    const [length, size] = [0, 4].map((at) => new DataView(start.buffer).getUint32(at, true));
    const [text, bytes] = [await read(length), await read(size)];
    if (bytes) yield [JSON.parse(new TextDecoder().decode(text)), bytes];
  }
}

/** A function that promises the next so many bytes of a stream, or null if it ends or breaks. */
function exactReader(stream) {
  const reader = stream.getReader();
  let rest = new Uint8Array();
  return async (count) => {
    const bytes = new Uint8Array(count);
    for (let filled = 0; filled < count; ) {
      if (!rest?.length) rest = (await reader.read().catch(() => null))?.value;
      if (!rest) return null;
      const taken = rest.subarray(0, count - filled);
      bytes.set(taken, filled);
      [filled, rest] = [filled + taken.length, rest.subarray(taken.length)];
    }
    return bytes;
  };
}

function take(header, bytes) {
  [news, heard] = [header, Date.now()];
  // A layout comes with each new exam. An equal one keeps the reader's zoom and overlays.
  if (header.layout && JSON.stringify(header.layout) === stage?.key) stage.reel.clear();
  else if (header.layout) stage = build(header.layout);
  if (header.step) stage.reel.add(header.step, bytes);
  controls.show(header.controls);
  if (header.layout || document.body.dataset.state !== "live") tick();
}

offerThemes();
listenForKeys(() => stage?.reel);
setInterval(tick, TICK);
for (;;) {
  const before = news;
  for await (const answer of ask()) take(...answer);
  if (news === before) await new Promise((wake) => setTimeout(wake, TICK));
}
