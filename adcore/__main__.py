from adcore.flows.cli import main

main(prog_name="adcore")
