"""The options that describe a line agent, which `scan` and `serve` share."""

from typing import Annotated, Any, Literal

from typer import Option

from sonoloop.errors import InputError

SEVERAL_NUMBERS = ("--shape", "--group")

Shape = Annotated[
    str | None,
    Option(
        metavar="N N [N]",
        help="Depth samples and lines, by default 112 112; or depth, azimuth and elevation.",
    ),
]
Group = Annotated[
    str | None,
    Option(metavar="N [N]", help="Neighbouring lines that one transmit gives, along each axis."),
]
Noise = Annotated[float | None, Option(help="The deviation of a measured sample, from 0 to 1.")]
Budget = Annotated[int | None, Option(help="Transmits a frame; by default 7, or 1/16 of a volume.")]
MeanBudget = Annotated[float | None, Option(help="In its place: transmits a frame, on average.")]
TargetError = Annotated[float | None, Option(help="In its place: the mean absolute error to hold.")]
Model = Annotated[
    str | None,
    Option(
        help="neural (the default), kalman, interpolate, hold, diffusion, "
        "a file from `sonoloop train`, or module:object."
    ),
]
Policy = Annotated[
    str | None,
    Option(
        help="information (the default); the baselines golden, random, equispaced, sweep and "
        "reweighting; the entropy models logdet, pixelwise and mixture; or module:object."
    ),
]
Task = Annotated[
    str | None,
    Option(help="Scan for ventricle (its area, in an apical view), or for module:object."),
]
Samples = Annotated[int | None, Option(help="Samples that a diffusion model keeps.")]
Show = Annotated[
    Literal["mean", "sample", "likeliest"] | None,
    Option(help="The live picture: by default the mean, or diffusion's likeliest sample."),
]
Dehaze = Annotated[bool, Option("--dehaze", help="Remove haze from the reconstruction.")]
Lag = Annotated[
    int | None, Option(min=0, help="Later frames that the review may use; by default, all.")
]
Export = Annotated[
    list[str] | None,
    Option(metavar="FORMAT", help="Also write the reviewed result: dicom or zea; nifti or nrrd."),
]
Waves = Annotated[
    str | None,
    Option(help="For channel data: mixed, focused, wide, or a number of wide waves a frame."),
]
ViewPort = Annotated[int, Option(min=0, max=65535, help="The live page's port.")]


def join_numbers(arguments: list[str]) -> list[str]:
    """Makes one word of the numbers after `--shape` or `--group`, whose count varies."""
    joined: list[str] = []
    for word in arguments:
        option = joined[-2] if len(joined) > 1 else ""
        if word.isdecimal() and option in SEVERAL_NUMBERS:
            joined[-1] += f" {word}"
        elif word.partition("=")[0] in SEVERAL_NUMBERS:
            joined += word.split("=", 1)
        else:
            joined.append(word)
    return joined


def agent_settings(shape: str | None, group: str | None, **others: Any) -> dict[str, Any]:
    """The options that were given, as `AgentSpec` takes them."""
    blocks = _numbers("--group", group)
    given = {
        "shape": _numbers("--shape", shape),
        "group": blocks[0] if len(blocks) == 1 else blocks,
    }
    return {name: value for name, value in (given | others).items() if value not in (None, ())}


def _numbers(option: str, text: str | None) -> tuple[int, ...]:
    try:
        return tuple(map(int, (text or "").lower().replace("x", " ").replace(",", " ").split()))
    except ValueError:
        raise InputError(f"{option} takes whole numbers, not {text!r}") from None
