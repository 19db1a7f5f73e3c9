"""The `adcore` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import click

from adcore.cli import init, insight, offline, scoring, setup, store, training


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="adcore")
def main() -> None:
    """Nightly retraining of ad click and conversion models.

    Exit status: 0 done, 1 failed, 2 wrong usage or config, 3 held by a data check or the gate.
    """


for module in (setup, init, training, scoring, insight, offline, store):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
