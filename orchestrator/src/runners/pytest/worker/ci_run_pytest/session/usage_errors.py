"""Tells ci-run that pytest has rejected its command line or its configuration."""

from __future__ import annotations

from ..base.channel import Channel


def report_usage_error(channel: Channel, error: BaseException) -> None:
    message = "; ".join(map(str, error.args)) or repr(error)
    if error.__cause__ and str(error.__cause__) not in message:
        message += f": {error.__cause__}"
    # argparse puts its usage line before the cause, and pytest puts the ini file's path after it.
    message = message.split(": error: ", 1)[-1]
    message = message.split("\n  inifile:")[0]
    channel.send("misconfigured", reason=f"pytest: {message}")
