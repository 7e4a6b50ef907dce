"""Self-contained HTML reports, which make no outside request. All text is escaped.

A report is a list of sections, and a section holds any of a player, plots and a table:

    before, after = Frames(count), Frames(count)
    for picture in pictures:                        # any length: memory stays flat
        before.append(picture)
        after.append(cleared(picture))
    panels = [Panel("Original", Layer(before)), Panel("Dehazed (inferred)", Layer(after))]
    sections = [
        Section("Pictures", "Drag the wipe.", player=Player(panels, wipe=(0, 1))),
        Section("Contrast", plots=[Plot("gCNR (higher is better)", [Series("dehazed", gcnr)])]),
        Section("Beats", table=[("beat", "change"), (1, "41%")], row_frames=[(3, 27)]),
    ]
    write_page(path, "Dehazing", {"gCNR": "0.78"}, sections, Timeline(count, rate))
"""

from base64 import b64encode
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, is_dataclass
from importlib.resources import files
from itertools import zip_longest
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from jinja2 import Environment, PackageLoader

from sonoloop import __version__
from sonoloop.report.frames import CHUNK, Frames
from sonoloop.report.player import Player, Timeline
from sonoloop.report.plots import Plot

ASSETS = files("sonoloop.report") / "viewer"


@dataclass(frozen=True)
class Section:
    """A heading with any of these, in this order. A blank line in `text` starts a paragraph.

    Args:
        code: Text to copy, such as an option.
        table: Rows of cells. The first row is the header.
        row_frames: For each row below the header, its frame, its (first, last) frames, or None.
            Such a row leads to its frame, and is marked while that is shown.
        terms: Words that the section uses, each with its explanation.
    """

    heading: str
    text: str = ""
    code: str = ""
    player: Player | None = None
    plots: Sequence[Plot] = ()
    table: Sequence[Sequence[object]] = ()
    row_frames: Sequence[int | tuple[int, int] | None] = ()
    terms: Mapping[str, str] = field(default_factory=dict)


def settings_section(settings: Mapping[str, object], text: str = "") -> Section:
    """A table of every setting that has a value."""

    def cell(value: object) -> object:
        if isinstance(value, bool):
            return "yes" if value else "no"
        if isinstance(value, float):
            return f"{value:.7g}"
        return ", ".join(map(str, value)) if isinstance(value, list | tuple) else value

    rows = [(name, cell(value)) for name, value in settings.items() if value not in (None, [], ())]
    return Section("Settings", text, table=[("setting", "value"), *rows])


def write_page(
    path: Path,
    title: str,
    figures: Mapping[str, str],
    sections: Sequence[Section],
    timeline: Timeline | None = None,
) -> None:
    """Writes a report. `figures` are its headline numbers; many frames need a `timeline`."""
    streams: list[Frames] = []
    parts = [{"player": s.player, "plots": s.plots, "row_frames": s.row_frames} for s in sections]
    layout = as_data({"timeline": timeline, "sections": parts}, streams)
    layout |= {"streams": [stream.describe() for stream in streams], "chunk": CHUNK}
    # The first frames of every stream come first, so the page works while the rest is being read.
    chunks = (
        (f"{stream}-{number}", text)
        for number, texts in enumerate(zip_longest(*(stream.chunks() for stream in streams)))
        for stream, text in enumerate(texts)
        if text
    )
    content = {"title": title, "figures": figures, "sections": sections, "chunks": chunks}
    with path.open("w", encoding="utf-8", errors="replace") as file:
        file.writelines(render("report.html", layout, **content))


def as_data(part: Any, streams: list[Frames]) -> Any:
    """`part` as lists and dictionaries. `Frames` become indices into `streams`, which grows."""
    if isinstance(part, Frames):
        if part not in streams:
            streams.append(part)
        return streams.index(part)
    if is_dataclass(part):
        kind = {"kind": type(part).__name__}
        return kind | as_data({n: getattr(part, n) for n in part.__dataclass_fields__}, streams)
    if isinstance(part, Mapping):
        return {str(name): as_data(value, streams) for name, value in part.items()}
    if isinstance(part, list | tuple | range):
        return [as_data(value, streams) for value in part]
    return part.tolist() if isinstance(part, np.ndarray | np.generic) else part


def render(template: str, layout: Any, **content: Any) -> Iterator[str]:
    """The pieces of a page, with the viewer's scripts and `layout` inside it."""
    modules = {
        f"viewer/{script.name}": "data:text/javascript;base64,"
        + b64encode(script.read_bytes()).decode()
        for script in sorted(ASSETS.iterdir(), key=lambda script: script.name)
        if script.name.endswith(".js")
    }
    environment = Environment(loader=PackageLoader("sonoloop.report", "viewer"), autoescape=True)
    # msgspec writes NaN as null. An escaped "<" cannot end the element that holds the JSON.
    text = msgspec.json.encode(layout).decode().replace("<", "\\u003c")
    page = environment.get_template(template)
    return page.generate(layout=text, modules=modules, version=__version__, **content)
