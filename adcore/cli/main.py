"""The `adcore` command. Each subcommand imports what it needs only when it runs, so that help is instant."""

import atexit
import gc

import click

from adcore.cli import init, insight, offline, scoring, setup, store, training
from adcore.distributions import installed_versions, require_trainer
from adcore.errors import NoTrainerError


@click.group(context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(next(iter(installed_versions().values()), "unknown"))
@click.pass_context
def main(context: click.Context) -> None:
    """Nightly retraining of ad click and conversion models.

    Exit status: 0 done, 1 failed, 2 wrong usage or config, 3 held by a data check or the gate.
    """
    atexit.register(gc.freeze)  # or Python would scan every object on its way out
    try:
        if context.invoked_subcommand != store.fetch.name:
            require_trainer(f"`adcore {context.invoked_subcommand}`")
    except NoTrainerError as error:
        click.echo(f"error: {error}", err=True)
        context.exit(error.exit_status)


for module in (setup, init, training, scoring, insight, offline, store):
    for command in vars(module).values():
        if isinstance(command, click.Command):
            main.add_command(command)
