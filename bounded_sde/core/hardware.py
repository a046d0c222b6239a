"""The device to compute on, and the memory that a job may take."""

import os

import torch

from bounded_sde.errors import BsdeError, check_choice

CPU = torch.device("cpu")


def pick_device(name: str | torch.device) -> torch.device:
    if isinstance(name, torch.device):
        return name
    check_choice(name, ("auto", "cpu", "cuda"), "device")
    if name == "cuda" and not torch.cuda.is_available():
        raise BsdeError("device=cuda, but PyTorch finds no CUDA GPU here; use device=cpu")
    return torch.device("cuda") if name != "cpu" and torch.cuda.is_available() else CPU


def keep_freed_memory() -> None:
    """Stop glibc from handing each freed tensor back to the kernel, which doubles the time of eager code.

    Freeing one mapped buffer raises the mapping and trimming thresholds to its size: see mallopt(3).
    """
    torch.empty(31 << 20, dtype=torch.uint8)


def require_memory(size: float, advice: str) -> None:
    total = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    if size > 0.9 * total:
        raise BsdeError(
            f"this job needs about {size / 1e9:,.1f} GB of memory and the machine has {total / 1e9:,.1f} GB; {advice}"
        )
