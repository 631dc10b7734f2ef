"""The command line: parse, call the API, print. Commands import the rest as they run, so that --help is quick."""

import gc
import sys

import click

from gpuhmm import __version__
from gpuhmm.cli.check import check
from gpuhmm.cli.compare import compare
from gpuhmm.cli.diagnose import diagnose
from gpuhmm.cli.doctor import doctor
from gpuhmm.cli.fit import fit
from gpuhmm.cli.fleet import groups, latest
from gpuhmm.cli.forecast import forecast
from gpuhmm.cli.merge import merge
from gpuhmm.cli.name import name
from gpuhmm.cli.report import report
from gpuhmm.cli.score import score
from gpuhmm.cli.simulate import simulate
from gpuhmm.cli.states import episodes, paths, states
from gpuhmm.cli.summary import summary
from gpuhmm.cli.update import update
from gpuhmm.errors import InputError
from gpuhmm.terminal import say

NEW_OBJECTS = 500_000  # between two collections of garbage
FROM_A_FIT = [summary, diagnose, check, states, episodes, paths, name, score, forecast, report, update, merge]
FROM_A_FIT += [latest, groups, compare]


@click.group(commands=[simulate, fit, doctor, *FROM_A_FIT], context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="gpuhmm")
def commands() -> None:
    """Fit Bayesian hidden Markov models whose number of states is unknown, to many series at once."""


def run() -> None:
    """Run a command as the whole of a process, with little garbage collection.

    Importing Numba and pandas makes some 300,000 objects that last to the end. Looking for garbage among them, while
    they are made and again on exit, would take a third of a short command's time.
    """
    gc.set_threshold(NEW_OBJECTS)
    try:
        main()
    finally:
        gc.freeze()


def main(arguments: list[str] | None = None) -> None:
    try:
        sys.exit(commands.main(arguments, "gpuhmm", standalone_mode=False))
    except click.exceptions.NoArgsIsHelpError as error:
        _stop(error.format_message(), 2)
    except click.ClickException as error:
        _stop(f"Error: {error.format_message()}", error.exit_code)
    except InputError as error:
        _stop(f"Error: {error}", 2)
    except MemoryError as error:
        _stop(f"Error: out of memory. {error}", 1)
    except OSError as error:
        _stop("Error: " + str(error).removeprefix(f"[Errno {error.errno}] "), 1)
    except click.Abort:
        _stop("Interrupted.", 130)


def _stop(message: str, exit_code: int) -> None:
    say(message)
    sys.exit(exit_code)
