"""The `bsde` command: the only code that knows Hydra."""
