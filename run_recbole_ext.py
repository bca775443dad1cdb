"""Run recbole-ext from a checkout. Installed, the same program is `recbole-ext`."""

from recbole_ext.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
