"""`viewaudit doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from viewaudit.cli.output import tell
from viewaudit.errors import UserError
from viewaudit.networks import FOLDER_VARIABLE


def doctor(
    profile: Annotated[
        str | None, typer.Option(help="A name or a YAML file. By default, all are described and quick is fetched.")
    ] = None,
    fetch: Annotated[bool, typer.Option("--fetch", help="Download the profile's networks first.")] = False,
    network: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="With --fetch: one more of the networks that are listed.")
    ] = None,
    to: Annotated[
        Path | None, typer.Option(metavar="DIR", help="With --fetch: also copy them here, for other machines.")
    ] = None,
) -> None:
    """Say what this machine can run, what is cached, and how to get the rest. Only --fetch downloads."""
    from viewaudit.audit.doctor import describe_machine, fetch_networks
    from viewaudit.runs.profiles import PROFILES

    if (to or network) and not fetch:
        raise UserError("--to and --network need --fetch.")
    if fetch:
        fetch_networks(profile or "quick", network or [], to)
    print(describe_machine([profile] if profile else list(PROFILES)))
    if to:
        tell(f"Copy {to} to each machine, and there set {FOLDER_VARIABLE} to that folder and HF_HUB_OFFLINE=1.")
