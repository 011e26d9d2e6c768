"""Optional dependencies, imported on use."""

import importlib
from collections.abc import Iterable
from typing import Any


def require(module: str) -> Any:
    """Import an optional module, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ModuleNotFoundError(
            f"this call needs {package}, which mmgrid does not install by default. "
            f"Install it with: python -m pip install {package}",
            name=package,
        ) from error


def tracked[Item](
    items: Iterable[Item], progress: bool, *, unit: str = "step", total: int | None = None
) -> Iterable[Item]:
    """Return `items`, behind a progress bar if the user asked for one."""
    return require("tqdm.auto").tqdm(items, unit=unit, total=total) if progress else items
