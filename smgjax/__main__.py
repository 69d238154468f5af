"""`python -m smgjax`."""

from smgjax.cli.main import main

main()
