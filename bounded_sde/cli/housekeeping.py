"""`bsde store list` and `bsde store prune`."""

import time

from omegaconf import OmegaConf

from bounded_sde.config import CONF
from bounded_sde.errors import BsdeError, check_choice, check_keys
from bounded_sde.files.store import Store


def manage_store(arguments: list[str]) -> int:
    action, *settings = arguments or ["list"]
    check_choice(action, ("list", "prune"), "store")
    options = dict(setting.partition("=")[::2] for setting in settings)
    check_keys(options, f"store {action}", optional=["store", *["older_than"] * (action == "prune")])
    store = Store(options.get("store") or OmegaConf.select(OmegaConf.load(CONF / "config.yaml"), "store"))
    if action == "prune":
        try:
            days = float(options.get("older_than", 0))
        except ValueError:
            raise BsdeError(f"older_than: expected a number of days, got {options['older_than']!r}") from None
        count, size = store.prune(days)
        print(f"removed {count} files, {size / 1e6:,.1f} MB, from {store.root}")
        return 0
    entries = [(path.stat(), path, match) for path, match in store.entries()]
    for status, path, match in sorted(entries, key=lambda entry: entry[0].st_mtime):
        made = time.strftime("%Y-%m-%d %H:%M", time.localtime(status.st_mtime))
        stage = "unfinished" if match["partial"] else match["stage"]
        print(f"{made}  {stage:<10}  {status.st_size / 1e6:>9,.1f} MB  {path.name}")
    print(f"{len(entries)} files, {sum(entry[0].st_size for entry in entries) / 1e6:,.1f} MB, in {store.root}")
    return 0
