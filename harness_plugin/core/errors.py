"""The error that users are meant to read."""

import click


class SecondlookError(click.ClickException):
    """Bad input. The message names the cause and the fix; commands show it without a traceback."""
