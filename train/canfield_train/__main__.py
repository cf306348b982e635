"""`python -m canfield_train` is the `canfield` command."""

from canfield_train.cli import main

if __name__ == "__main__":
    raise SystemExit(main())
