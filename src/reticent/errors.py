"""The errors that reticent raises on purpose. Each message names a cause and a remedy."""

import difflib
import json
import math
import numbers
from collections.abc import Iterable
from urllib.parse import unquote


class ReticentError(Exception):
    """Base of every deliberate error."""


class InputError(ReticentError, ValueError):
    """A file, column, option or learner cannot be used. The command line exits 2."""


class BudgetError(ReticentError):
    """The ledger refuses to spend more. The command line exits 3."""


def require_choice(option: str, value: object, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"Unknown {option} {value!r}. {suggestion(str(value), choices)}")


def require_count(option: str, value: int | None, most: int) -> None:
    if value is not None and not (isinstance(value, numbers.Integral) and 1 <= value <= most):
        raise InputError(f"{option} must be a whole number from 1 to {most:,}, not {value!r}.")


def suggestion(name: str, choices: Iterable[str], *, may_list: bool = True) -> str:
    """A sentence that offers the nearest of `choices`, or lists them if none is near."""
    known = list(choices)
    by_folded = {choice.casefold(): choice for choice in known}
    nearest = difflib.get_close_matches(name.casefold(), by_folded, n=1)
    if nearest:
        return f"Did you mean {by_folded[nearest[0]]!r}?"
    return f"Choose from: {listing(known)}." if known and may_list else ""


def listing(names: Iterable[str], limit: int = 12) -> str:
    quoted = [repr(name) for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def round_up(value: float) -> float:
    """To two digits, for advice such as how many rows would do."""
    step = 10 ** (math.floor(math.log10(max(value, 1e-9))) - 1)
    return float(f"{math.ceil(value / step) * step:.3g}")


def describe(error: BaseException) -> str:
    first_line = next(iter(str(error).strip().splitlines()), "")
    return f"{type(error).__name__}: {first_line[:300]}".rstrip(".: ")


# Telling the user how to install an extra.


def missing_extra(subject: str, extra: str) -> InputError:
    """The command names the place that reticent came from, since a package index may have another of that name."""
    from importlib.metadata import distribution

    origin = json.loads(distribution("reticent").read_text("direct_url.json") or "{}")
    url, wanted = origin.get("url"), f'"reticent[{extra}]"'
    if origin.get("dir_info", {}).get("editable"):
        wanted = f'-e "{unquote(url.removeprefix("file://"))}[{extra}]"'
    elif source := origin.get("vcs_info"):
        wanted = f'"reticent[{extra}] @ {source["vcs"]}+{url}@{source["commit_id"]}"'
    elif url:
        wanted = f'"reticent[{extra}] @ {url}"'
    return InputError(f"{subject} needs the extra reticent[{extra}]. Run: pip install {wanted}")
