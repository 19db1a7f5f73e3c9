"""Runs the command line as `python -m adcore`."""

from adcore.cli.main import main

main(prog_name="adcore")
