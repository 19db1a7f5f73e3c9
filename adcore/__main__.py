from adcore.cli.main import main

main(prog_name="adcore")
