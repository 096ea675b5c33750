"""Makes `python -m robust_priors` the robust-priors command."""

from robust_priors.cli.console import run

if __name__ == "__main__":
    raise SystemExit(run())
