// A report: brings to life the sections that report/page.py wrote.

import { Cursor } from "viewer/cursor.js";
import { Player } from "viewer/player.js";
import { Plot } from "viewer/plot.js";
import { EmbeddedStore } from "viewer/store.js";
import { tieRows } from "viewer/table.js";
import { offerThemes } from "viewer/theme.js";
import { addTransport, listenForKeys } from "viewer/transport.js";

const layout = JSON.parse(document.getElementById("layout").textContent);
const store = new EmbeddedStore(layout);
const cursor = new Cursor(layout.timeline ?? {});
const timed = cursor.length > 1;

offerThemes();
if (timed) {
  const { seconds, captions, jumps } = layout.timeline;
  const describe = (frame) =>
    [seconds && `${seconds[frame].toFixed(2)} s`, captions[frame]].filter(Boolean).join(" · ");
  const words = ["Play", "Pause"];
  addTransport(document.getElementById("timeline"), cursor, { describe, jumps, words });
  listenForKeys(() => cursor);
}
document.querySelectorAll("section").forEach((section, index) => {
  const { player, plots, row_frames } = layout.sections[index];
  if (player) new Player(section.querySelector(".player"), player, store, cursor);
  for (const plot of plots) new Plot(section.querySelector(".plots"), plot, store, cursor, timed);
  if (timed) tieRows(section.querySelectorAll("tbody tr"), row_frames, cursor);
});
