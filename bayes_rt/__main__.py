"""The entry point of `python -m bayes_rt`."""

from bayes_rt.cli.main import main

main()
