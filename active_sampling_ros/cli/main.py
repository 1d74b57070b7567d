"""Find objects in images, videos and bags, and measure what a window budget costs."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from active_sampling_ros.cli.console import output_reserved, report
from active_sampling_ros.errors import InputError
from active_sampling_ros.runtime.threads import limit_library_threads

# Each is the module of that name, with `add_arguments(parser)` and `run(arguments)`, which may
# return an exit code. The module's docstring is its help. Only the chosen one is imported.
COMMANDS = {
    "detect": "find objects in images, folders, a video or a bag",
    "evaluate": "score a detector against labels",
    "compare": "sweep samplers and budgets, and recommend a budget",
    "train": "train a detector on your own labelled images",
    "detectors": "list the installed detectors, and name any that is broken",
    "fit-pattern": "fit a detector's response pattern from a few images",
}

FAILED = 1
INTERRUPTED = 130
PIPE_CLOSED = 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command. Results go to standard output, and all else to standard error."""
    argv = (sys.argv[1:] if argv is None else argv) or ["--help"]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        arguments = _parser(argv[0]).parse_args(argv)
        if "threads" in arguments and arguments.threads:
            limit_library_threads(arguments.threads)
        with output_reserved():
            return arguments.run(arguments) or 0
    except InputError as error:
        report(f"active-sampling: {error}")
        return FAILED
    except KeyboardInterrupt:
        report("active-sampling: interrupted")
        return INTERRUPTED
    except BrokenPipeError:
        # As after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return PIPE_CLOSED
    except OSError as error:
        report(f"active-sampling: {error.filename or 'output'}: {error.strerror or error}")
        return FAILED


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="active-sampling",
        description=__doc__,
        epilog="`active-sampling COMMAND --help` lists a command's options.",
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND", title="commands")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, formatter_class=argparse.RawDescriptionHelpFormatter
        )
        if name == chosen:
            module = import_module(f"{__package__}.{name.replace('-', '_')}")
            command.description = module.__doc__
            command.set_defaults(run=module.run)
            module.add_arguments(command)
    return parser
