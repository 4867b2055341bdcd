"""This module declares the arguments and options that several commands take."""

from typing import Annotated

import typer

Target = Annotated[
    str,
    typer.Argument(
        metavar="TARGET", help="A thread's id or a unique start or end of it, all, provider:NAME or model:NAME."
    ),
]
For = Annotated[str | None, typer.Option("--for", metavar="DURATION", help="Expire after this long, such as 10m.")]
Hours = Annotated[str | None, typer.Option(metavar="FROM-TO", help="Apply only at these hours, such as 13:00-18:00.")]
Shared = Annotated[bool, typer.Option("--shared", help="Make it one limit for all hosts with the same shared server.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
