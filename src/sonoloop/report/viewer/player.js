// Panels side by side, alone or under a wipe, with the tools that act on all of them.

import { Camera } from "viewer/camera.js";
import { css } from "viewer/colours.js";
import { button, capitalised, coalesced, html, labelled, select, slider } from "viewer/dom.js";
import { boundsOf } from "viewer/geometry.js";
import { MMode } from "viewer/mmode.js";
import { gather } from "viewer/paint.js";
import { titleOf, Viewport } from "viewer/viewport.js";

const MOST_GROUPS = 3; // a volume has three
const FRAMES_AHEAD = [1, 2, -1]; // decoded before they are asked for

export class Player {
  /** The M-mode's line, as its camera and its two ends, or null. */
  line = null;
  viewports = [];
  mModes = [];

  constructor(element, layout, store, cursor) {
    const { panels, linked, wipe } = layout;
    Object.assign(this, { element, layout, store, cursor });
    // The panels of a group share a camera, and two of them can be put under a wipe.
    const keys = panels.map(({ group }, index) => group || (linked ? "" : index));
    this.groups = [...new Set(keys)].map((key) => panels.filter((_, i) => keys[i] === key));
    this.cameras = new Map(
      this.groups.flatMap((group) => {
        const camera = new Camera(boundsOf(group, store.streams), group[0].aspect);
        return group.map((panel) => [panel, camera]);
      }),
    );
    this.overlays = new Map(panels.flatMap((panel) => panel.overlays).map((o) => [o.label, o]));
    this.switches = new Map([...this.overlays].map(([label, { shown }]) => [label, shown]));
    const volume = panels.find(({ picture }) => picture.cut != null);
    this.volume = volume ? store.streams[volume.picture.frames].shape : [];
    this.slices = this.volume.map((side) => side >> 1);
    this.mode = wipe ? "wipe" : "all";
    this.pair = wipe ?? [0, this.groups[0].length - 1];
    this.grid = html("div", { class: "panels" });
    this.strips = html("div", { class: "panels" });
    this.sides = html("span", {}, this.#sideMenus());
    element.replaceChildren(this.#tools(), this.#sliceSliders(), this.grid, this.strips);
    this.#arrange();
    new ResizeObserver(() => this.draw()).observe(this.grid);
    const moves = (panel) =>
      store.streams[panel.picture.frames].count !== 1 ||
      panel.overlays.some((o) => (o.points?.length ?? store.streams[o.layer.frames].count) !== 1);
    if (panels.some(moves)) cursor.follow(() => this.draw(), true);
  }

  /** Draws the current frame. The element's `data-frame` says which one is on the screen. */
  draw = coalesced(async () => {
    const { viewports, cursor } = this;
    const { frame } = cursor;
    const gatherOne = ({ panels }, at) => Promise.all(panels.map((p) => gather(p, at, this)));
    const gatherAll = (at) => Promise.all(viewports.map((viewport) => gatherOne(viewport, at)));
    // A contact sheet fills in picture by picture, and keeps no tables for the next drawing.
    const isSheet = this.groups.length > MOST_GROUPS;
    const pictures = isSheet ? [] : await gatherAll(frame);
    for (const [index, viewport] of viewports.entries()) {
      viewport.draw(frame, pictures[index] ?? (await gatherOne(viewport, frame)));
      if (isSheet) viewport.camera.forget();
    }
    this.element.dataset.frame = cursor.length ? cursor.number(frame) : "";
    for (const mMode of this.mModes) mMode.update();
    if (isSheet || (frame === cursor.length - 1 && cursor.playing)) return;
    // One frame at a time, and after the screen is refreshed, so that a leap never waits for these.
    requestAnimationFrame(async () => {
      for (const near of FRAMES_AHEAD.map((ahead) => frame + ahead)) {
        await new Promise((wake) => setTimeout(wake));
        if (frame === cursor.frame && near >= 0) await gatherAll(near);
      }
    });
  });

  setLine(camera, ends) {
    const moved = camera !== this.line?.camera;
    this.line = camera && { camera, ends };
    if (moved) this.#arrangeMModes();
    this.draw();
  }

  #arrange() {
    const { panels } = this.layout;
    const { groups, pair, mode } = this;
    const shown =
      mode === "wipe"
        ? groups.map((group) => pair.map((index) => group[index]))
        : panels.filter((_, index) => mode === "all" || mode === String(index)).map((x) => [x]);
    this.viewports = shown.map((some) => new Viewport(this, some, this.cameras.get(some[0])));
    const inRows = mode === "all" && groups[0].length > 1;
    this.grid.style.setProperty("--most-columns", inRows ? groups[0].length : 8);
    this.grid.replaceChildren(...this.viewports.map((viewport) => viewport.element));
    this.grid.dataset.count = this.viewports.length;
    this.sides.hidden = this.mode !== "wipe";
    this.#arrangeMModes();
    this.draw();
  }

  #arrangeMModes() {
    const crossed = this.viewports.filter(({ camera }) => camera === this.line?.camera);
    this.mModes = crossed.flatMap(({ panels }) => panels.map((panel) => new MMode(this, panel)));
    this.strips.replaceChildren(...this.mModes.map((mMode) => mMode.element));
    this.strips.dataset.count = this.mModes.length;
  }

  #tools() {
    const { panels } = this.layout;
    const [{ length }] = this.groups;
    const canWipe = length > 1 && this.groups.every((group) => group.length === length);
    const zoom = (factor) => () => {
      for (const camera of new Set(this.cameras.values())) camera.zoomBy(factor);
      this.draw();
    };
    const modes = [
      ["all", "side by side"],
      ...(canWipe ? [["wipe", "under a wipe"]] : []),
      ...panels.map((panel, index) => [index, titleOf(panel)]),
    ];
    const menu = select("Show", modes, this.mode, (mode) => {
      this.mode = mode;
      this.#arrange();
    });
    const moving = panels.some(({ picture }) => this.store.streams[picture.frames].count !== 1);
    return html(
      "div",
      { class: "tools" },
      panels.length > 1 && [html("label", { class: "control" }, "Show ", menu)],
      this.sides,
      html(
        "span",
        { class: "control" },
        button("+", zoom(1.5), "Zoom in"),
        button("−", zoom(1 / 1.5), "Zoom out"),
        button("Fit", zoom(0)),
      ),
      moving && this.#mModeSwitch(),
      [...this.overlays.values()].map((overlay) => this.#overlaySwitch(overlay)),
    );
  }

  #sideMenus() {
    const names = this.groups[0].map((panel, index) => [index, panel.label]);
    return ["Left", "Right"].map((name, side) => {
      const menu = select(`${name} of the wipe`, names, this.pair[side], (index) => {
        this.pair = this.pair.with(side, Number(index));
        this.#arrange();
      });
      return html("label", { class: "control" }, `${name} `, menu);
    });
  }

  #mModeSwitch() {
    const onchange = ({ target }) => {
      const { camera } = this.viewports[0];
      const { top, height } = camera.bounds;
      const ends = [0.08, 0.92].map((share) => [top + share * height, camera.centre[1]]);
      this.setLine(target.checked ? camera : null, ends);
    };
    const title = "Drag across a picture to draw the line, or move its ends";
    return html(
      "label",
      { class: "control", title },
      html("input", { type: "checkbox", onchange }),
      "M-mode",
    );
  }

  #overlaySwitch({ label, shown, colour, style }) {
    const onchange = ({ target }) => {
      this.switches.set(label, target.checked);
      for (const viewport of this.viewports) viewport.explain();
      this.draw();
    };
    const swatch = html("i", { class: `swatch ${style}`, style: `--colour: ${css(colour)}` });
    const box = html("input", { type: "checkbox", checked: shown, onchange });
    return html("label", { class: "switch" }, box, style !== "scale" && swatch, label);
  }

  #sliceSliders() {
    const sliders = this.volume.map((side, axis) => {
      const name = `${capitalised(this.layout.axes[axis])} slice`;
      const readout = html("output", {}, String(this.slices[axis]));
      const input = slider(name, side - 1, this.slices[axis], (position) => {
        this.slices[axis] = readout.value = position;
        this.draw();
      });
      return labelled(name, input, readout);
    });
    return html("div", { class: "tools" }, sliders);
  }
}
