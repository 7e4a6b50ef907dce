"""Self-contained HTML reports: pictures and videos are embedded, and all text is escaped."""

from base64 import b64encode
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from io import BytesIO
from pathlib import Path

from jinja2 import Environment, PackageLoader
from matplotlib.figure import Figure

from sonoloop import __version__


@dataclass(frozen=True)
class Section:
    heading: str
    text: str
    image: str = ""  # from `embed_plot`
    video: str = ""  # from `embed_video`
    compare: Sequence[str] = ()  # two embedded images, with a slider between them
    code: str = ""
    table: Sequence[Sequence[object]] = ()  # the first row is the header


def new_figure(width: float = 10, height: float = 3) -> Figure:
    return Figure((width, height), dpi=100, layout="constrained")


def plain(name: str) -> str:
    """A user's text, which Matplotlib must not read as a formula."""
    return name.replace("$", r"\$")


def embed(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{b64encode(content).decode()}"


def embed_plot(figure: Figure) -> str:
    figure.savefig(buffer := BytesIO(), format="png", metadata={"Software": None})
    return embed(buffer.getvalue(), "image/png")


def embed_video(path: Path) -> str:
    return embed(path.read_bytes(), "video/mp4")


def write_page(
    path: Path, title: str, figures: Mapping[str, str], sections: Sequence[Section]
) -> None:
    environment = Environment(loader=PackageLoader("sonoloop", "report"), autoescape=True)
    page = environment.get_template("page.html")
    content = page.render(title=title, figures=figures, sections=sections, version=__version__)
    path.write_text(content, encoding="utf-8")
