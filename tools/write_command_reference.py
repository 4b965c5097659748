"""Write docs/reference/commands.md from the commands' own help. A test holds that it is current."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from cyclopts import App, Argument

from findling.cli.main import app

PAGE = Path(__file__).parents[1] / "docs/reference/commands.md"
_OPENING = """\
# Commands

<!-- Written by tools/write_command_reference.py. Change the commands' help, and run that. -->

`findling COMMAND --help` prints the same descriptions, and lists the [settings](settings.md) that
the command takes. `findling --version` prints the version.
"""


def page() -> str:
    commands = {name: app[name] for name in app if not name.startswith("-") and app[name].show}
    arguments = {name: _arguments(command) for name, command in commands.items()}
    uses = Counter(_row(one) for each in arguments.values() for one in each if _is_optional(one))
    shared = sorted(row for row, count in uses.items() if count > 1)
    lines = [_OPENING]
    for name, command in commands.items():
        lines += _section(name, command, arguments[name], shared)
    return "\n".join([*lines, "## Shared options\n", *_table(shared)])


def _arguments(command: App) -> list[Argument]:
    arguments = command.assemble_argument_collection(
        default_parameter=app.default_parameter, parse_docstring=True
    )
    return [one for one in arguments if one.show]


def _is_optional(argument: Argument) -> bool:
    return argument.name.startswith("-") and not argument.required


def _section(
    name: str, command: App, arguments: list[Argument], shared: list[str]
) -> Iterator[str]:
    usage = [_spelling(one) for one in arguments if not _is_optional(one)]
    yield f"## {name}\n"
    yield f"`{' '.join(['findling', name, *usage])} [OPTIONS]`\n"
    yield f"{command.help.splitlines()[0]}\n"
    yield from _table(_row(one) for one in arguments if _row(one) not in shared)
    if common := [f"`{one.name}`" for one in arguments if _row(one) in shared]:
        yield f"It also takes these [shared options](#shared-options): {', '.join(common)}.\n"


def _table(rows: Iterable[str]) -> list[str]:
    return ["| argument | meaning |", "|---|---|", *rows, ""]


def _row(argument: Argument) -> str:
    meaning, default = " ".join(argument.parameter.help.split()), argument.field_info.default
    if argument.show_default and not argument.required and default is not None:
        meaning += f" Default: {default}."
    names = [*argument.names[:-1], _spelling(argument)]
    return f"| {', '.join(f'`{name}`' for name in names)} | {meaning} |"


def _spelling(argument: Argument) -> str:
    name = argument.names[-1]
    if not name.startswith("-"):
        return name + "..." * argument.token_count()[1]
    if argument.is_flag():
        return name
    return f"{name} {argument.parameter.metavar or argument.field_info.name.upper()}"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
