"""What the command says to its user."""

import logging
import sys

import yaml
from hydra.errors import HydraException, MissingConfigException
from omegaconf.errors import OmegaConfBaseException

from bounded_sde.errors import BsdeError, suggest


def show_progress() -> None:
    logger = logging.getLogger("bounded_sde")
    logger.handlers, logger.propagate = [logging.StreamHandler(sys.stderr)], False
    logger.setLevel(logging.INFO)


def one_line(error: BaseException) -> str | None:
    """The message for an error that the user can mend; None for a bug, which keeps its traceback."""
    text = " ".join(str(error).split())
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        own = "; for your own, add --config-dir DIR, where DIR/case/NAME.yaml is" if group == "case" else ""
        return f"{group}: unknown value {name!r}; {suggest(name, error.options)}{own}"
    if isinstance(error, HydraException) and text.startswith("Could not override"):
        return f"{text.split()[3].strip('.')}: unknown key; docs/configuration.md lists the keys"
    if isinstance(error, HydraException) and error.__cause__ is not None:
        return f"{text}: {' '.join(str(error.__cause__).split())}"
    if isinstance(error, BsdeError | HydraException | OmegaConfBaseException | yaml.YAMLError | UnicodeError):
        return text
    if isinstance(error, SystemError) and error.__context__:  # h5py, closing a file after a write has failed
        return one_line(error.__context__)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename and error.strerror else text
    if isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text:
        return "out of memory; lower simulate.paths, or the size that this stage was given"
    return None
