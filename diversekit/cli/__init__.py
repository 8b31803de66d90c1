"""The `diversekit` command."""

import importlib
from typing import Any

import click

from ..errors import DiversekitError
from .output import printable, write_utf8

_COMMANDS = ("sample", "select", "fit", "run", "tune", "report", "mcp")


class _Commands(click.Group):
    """Imports each command from the module of its name, and shows our errors without a trace."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = getattr(
            importlib.import_module(f".{cmd_name}", __name__), cmd_name
        )
        return command

    def main(self, *args: Any, **options: Any) -> Any:
        write_utf8()
        return super().main(*args, **options)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except DiversekitError as error:
            raise click.ClickException(printable(str(error))) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="diversekit")
def main() -> None:
    """Responses that really differ, and the right one among them, for the fewest tokens."""
