"""The entry point: it gathers the commands, and turns errors into one line each."""

import signal
import sys
from typing import Annotated, NoReturn

from typer import Exit, Option, Typer, TyperException

from sonoloop import __version__
from sonoloop.cli import common, dehaze, doppler, fovea, inspect, review, scan, serve, study, train
from sonoloop.cli.agent_options import join_numbers
from sonoloop.errors import InputError

app = Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)
app.command()(inspect.inspect)
app.command()(scan.scan)
app.command()(review.review)
app.command()(doppler.doppler)
app.command()(dehaze.dehaze)
app.command()(fovea.fovea)
app.command()(serve.serve)
app.command()(serve.emulate)
app.command()(study.study)
app.add_typer(train.app, name="train")


def _version(asked: bool) -> None:
    if asked:
        print(f"sonoloop {__version__}")
        raise Exit


@app.callback(no_args_is_help=True)
def _root(
    version: Annotated[
        bool, Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Cognitive ultrasound: keep a belief about the anatomy, and measure what teaches most.

    Research software, not a medical device.
    """


def _fail(message: str, status: int = 1) -> NoReturn:
    print("error:", " ".join(message.split()), file=sys.stderr)
    sys.exit(status)


def main(arguments: list[str] | None = None) -> None:
    # Stopping by an exception lets each command remove what it has half written.
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    common.ON_EXIT.callback(signal.signal, signal.SIGTERM, before)
    try:
        with common.ON_EXIT:
            status = app(
                join_numbers(sys.argv[1:] if arguments is None else arguments),
                prog_name="sonoloop",
                standalone_mode=False,
            )
    except TyperException as error:
        message = getattr(error, "format_message", error.__str__)()
        if message.startswith("Usage:"):  # no command was given
            sys.exit(message)
        _fail(message, 2)
    except (InputError, OSError) as error:
        _fail(str(error))
    except MemoryError:
        _fail("there is not enough memory for this")
    sys.exit(status or 0)
