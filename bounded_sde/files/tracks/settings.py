"""The checked contents of a case's `data` key."""

from collections.abc import Mapping

from bounded_sde.core.case import Case
from bounded_sde.core.formulas import positive
from bounded_sde.errors import BsdeError, check_choice, check_keys, check_list
from bounded_sde.files.tracks.table import OWN_FORMAT

KEY = "case.data"
OPTIONAL = ["track", "time", "exit", "format", "tolerance", "decimal", "date_format", "duplicates", "species"]
FORMATS = ["table", "trackpy", "trackmate", "saspt", "parcels", "cf", "opendrift", "korc", "numpy", OWN_FORMAT]
EXIT_CHOICES = "outside, track_end, none, or {column: NAME, values: [...]}"
ROUNDING = 1e-3  # the share of dt_obs by which a step may be off when no tolerance is stated


class Settings:
    def __init__(self, case: Case):
        if case.data is None:
            raise BsdeError(f"{KEY} is missing; case {case.name!r} has an equation, and no tracks to import")
        check_keys(case.data, KEY, required=("file",), optional=[*OPTIONAL, "time_context"])
        data = {key: value for key, value in case.data.items() if value is not None}
        text = {key: str(value) for key, value in data.items()}
        self.names, self.domain, self.dt_obs = case.names, case.domain, case.dt_obs
        self.file, self.track, self.time = text["file"], text.get("track"), text.get("time")
        self.format, self.decimal = text.get("format"), text.get("decimal")
        self.date_format, self.species = text.get("date_format"), text.get("species")
        self.duplicates = text.get("duplicates", "refuse")
        for key, choices in ("format", FORMATS), ("decimal", ".,"), ("duplicates", ("refuse", "set_aside")):
            if key in text:
                check_choice(text[key], choices, f"{KEY}.{key}")

        self.tolerance_stated = "tolerance" in data
        self.tolerance = positive(data.get("tolerance", ROUNDING * case.dt_obs), f"{KEY}.tolerance")
        if self.tolerance >= case.dt_obs / 2:
            raise BsdeError(f"{KEY}.tolerance: {self.tolerance:g} must be below half of dt_obs; lower it")

        self.exit, self.exit_column, self.exit_values = text.get("exit"), None, []
        if isinstance(rule := data.get("exit"), Mapping):
            check_keys(rule, f"{KEY}.exit", required=("column", "values"))
            self.exit, self.exit_column = "column", str(rule["column"])
            self.exit_values = check_list(rule["values"], f"{KEY}.exit.values", of="values that mark an exit")
        elif self.exit not in (None, "outside", "track_end", "none"):
            raise BsdeError(f"{KEY}.exit: unknown rule {rule!r}; choose from {EXIT_CHOICES}")
        if self.exit == "outside" and not case.domain.walls:
            raise BsdeError(f"{KEY}.exit: `outside` needs an absorbing wall; add one to case.domain")
