"""Run adcore's Prefect server for a work pool: `python -m adcore.flows.server HOST PORT`."""

from adcore.hosting.server import main

if __name__ == "__main__":
    main()
