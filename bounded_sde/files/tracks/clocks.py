"""Times that CF units give as dates."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from cftime import date2num, num2date

from bounded_sde.files.tracks.table import Clock, numeric

EPOCH = "seconds since 1970-01-01"


def decode_time(counts: np.ndarray, attributes: Mapping[str, Any]) -> tuple[np.ndarray, Clock | None]:
    """Seconds on a clock where the units name a date; otherwise the numbers as they are."""
    units, calendar = str(attributes.get("units", "")), str(attributes.get("calendar", "standard"))
    if " since " not in units:
        return numeric(counts), None
    # The library's finest unit is the microsecond, and xarray writes nanoseconds.
    scale = 1e-3 if units.startswith("nano") else 1
    zero, one = np.asarray(num2date([0, 1], units.replace("nano", "micro"), calendar))
    seconds = (one - zero).total_seconds() * scale
    clock = Clock(float(date2num(zero, EPOCH, calendar)), calendar)
    return (numeric(counts) if seconds == 1 else counts.astype(float) * seconds), clock


def iso_date(clock: Clock) -> str:
    return str(np.asarray(num2date([clock.epoch], EPOCH, clock.calendar))[0].isoformat())
