// The live page. It asks link/view.py for whatever it lacks, one answer at a time, so a slow
// browser skips pictures and never falls behind.

import { Controls } from "viewer/controls.js";
import { html } from "viewer/dom.js";
import { Player } from "viewer/player.js";
import { Plot } from "viewer/plot.js";
import { Reel } from "viewer/reel.js";
import { showStatus } from "viewer/status.js";
import { offerThemes } from "viewer/theme.js";
import { addTransport, listenForKeys } from "viewer/transport.js";

const TICK = 250; // milliseconds between updates of the status and the plots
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
  for (const plot of stage.plots) plot.draw();
}

async function ask() {
  const known = new URLSearchParams({ exam: news?.exam ?? "" });
  if (!document.hidden && stage?.reel.playing) {
    known.set("frame", stage.reel.steps.at(-1)?.number ?? -1);
  }
  const reply = await fetch(`/next?${known}`, { signal: AbortSignal.timeout(PATIENCE) });
  if (!reply.ok) throw new Error(reply.statusText);
  const content = await reply.arrayBuffer();
  const length = new DataView(content).getUint32(0, true);
  const header = JSON.parse(new TextDecoder().decode(new Uint8Array(content, 4, length)));
  return [header, new Uint8Array(content, 4 + length)];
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
  const answer = await ask().catch(() => null);
  if (answer) take(...answer);
  else {
    await new Promise((wake) => setTimeout(wake, TICK));
  }
}
