"""What lets geometry and formulas work on NumPy's arrays as on PyTorch's tensors.

Importing tracks needs both, and takes less time than PyTorch takes to load. So nothing here loads it.
"""

import sys
from typing import Any

import numpy as np


def library(array: Any) -> Any:
    return np if isinstance(array, np.ndarray) else sys.modules["torch"]


def is_array(value: object) -> bool:
    return not isinstance(value, float | int)


def converted(array: Any, dtype: Any) -> Any:
    return array.astype(dtype) if library(array) is np else array.to(dtype)


def columns_at(table: Any, index: Any) -> Any:
    return table[:, index] if library(table) is np else table.gather(1, index.expand(len(table), -1))
