"""Dates as people write them. A date's value is the one that spreadsheets give it: days since 30 December 1899."""

import math
import re
from datetime import datetime, timedelta

from reticent.data_file import DAY_FIRST, MONTH_FIRST

DAY_ZERO = datetime(1899, 12, 30)
# The years 1, 1900, 2100, 2300 and 10000. Dates are often moved by a century or two to hide them.
ERAS = (-693593.0, 2.0, 73051.0, 146099.0, 2958466.0)
USUAL_DAYS = ERAS[1:3]

_MONTHS = ["january", "february", "march", "april", "may", "june", "july", "august", "september", "october"]
_MONTHS += ["november", "december"]
_MONTH_NUMBERS = {name[:length]: number for number, name in enumerate(_MONTHS, 1) for length in (3, 4, 9)}
# The time on the clock says more about a visit than the time at Greenwich does, so a zone is passed over.
_CLOCK = (
    r"(?:(?:T|,? +|:)(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d)(?:[.,]\d+)?)? ?(?P<half>[ap]m)?"
    r" ?(?:z|utc|gmt|[+-]\d\d(?::?\d\d)?)?)?"
)
_WEEKDAY, _DAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?", r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_FORMS = [
    re.compile(form + _CLOCK, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<year>\d{4})(?P<mark>[-/.])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        # With points, a short year needs two digits in each part: 1.2.10 is a version or a section.
        r"(?!\d\.\d\d?\.\d\d$|\d\d\.\d\.\d\d$)"
        r"(?P<first>\d\d?)(?P<mark>[-/.])(?P<next>\d\d?)(?P=mark)(?P<year>\d{4}|\d\d)",
        _WEEKDAY + _DAY + r"\.?[- /]?(?P<month>[a-z]{3,9})\.?,?[- /]?(?P<year>\d{4}|\d\d)",
        _WEEKDAY + r"(?P<month>[a-z]{3,9})\.?[- /]" + _DAY + r",?[- /](?P<year>\d{4}|\d\d)",
        r"(?P<year>\d{4})[- /](?P<month>[a-z]{3,9})[- /](?P<day>\d\d?)",
        r"(?P<year>\d{4})[年년] ?(?P<month>\d\d?)[月월] ?(?P<day>\d\d?)[日일]",
    )
]
# Forms that are the ones above with their parts moved: from `date` and ctime, and ISO 8601 without its marks.
_REORDERED = (
    (re.compile(r"(\w{3} \w{3}) +(\d\d?) (\d\d:\d\d:\d\d)(?: [A-Z]{3,4})? (\d{4})"), r"\1 \2 \4 \3"),
    (re.compile(r"(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)?Z?"), r"\1-\2-\3 \4:\5"),
)
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_PERIODS = [
    re.compile(form, re.ASCII | re.IGNORECASE)
    for form in (
        r"(?P<month>[a-z]{3,9})\.?,?[- /]?'?(?P<year>\d{4}|\d\d)",
        _YEAR + r"[- /]?(?P<month>[a-z]{3,9})",
        _YEAR + r"(?:[-/年]|-?M)(?P<month>\d\d?)月?",
        r"(?P<month>\d\d?)[-/]" + _YEAR,
        r"(?:FY ?)?" + _YEAR + r"[- /]?(?:Q(?P<quarter>[1-4])|H(?P<half_year>[12])|W(?P<week>\d\d?))",
        r"(?:Q(?P<quarter>[1-4])|H(?P<half_year>[12]))[- /]?(?:FY)?'?(?P<year>\d{4}|(?<=[- /'Y])\d\d)",
    )
]
_SHORTEST, _LONGEST = 6, 60


def moments(text: str) -> dict[str, datetime]:
    """The moment under each order that makes a date of `text`. 01/02/2024 has two that differ."""
    if not _SHORTEST <= len(text) <= _LONGEST:
        return {}
    for form, order in _REORDERED:
        text = match.expand(order) if (match := form.fullmatch(text)) else text
    for form in _FORMS:
        if match := form.fullmatch(text):
            parts = match.groupdict()
            if "first" in parts:
                pairs = {DAY_FIRST: (parts["first"], parts["next"]), MONTH_FIRST: (parts["next"], parts["first"])}
                found = {order: _moment(parts, *pair) for order, pair in pairs.items()}
                return {order: moment for order, moment in found.items() if moment}
            moment = _moment(parts, parts["day"], parts["month"])
            return {DAY_FIRST: moment, MONTH_FIRST: moment} if moment else {}
    return {}


def read_date(text: str) -> float:
    """NaN unless the cell alone settles its date. A month, a quarter or a week counts as its first day."""
    found = set(moments(text).values()) or _period(text)
    return days_of(found.pop()) if len(found) == 1 else math.nan


def _period(text: str) -> set[datetime]:
    parts = next((match.groupdict() for form in _PERIODS if len(text) < 20 and (match := form.fullmatch(text))), None)
    if parts is None:
        return set()
    month = parts.get("month") or str(3 * int(parts.get("quarter") or 1) + 6 * int(parts.get("half_year") or 1) - 8)
    start = _moment(dict.fromkeys(("hour", "minute", "second", "half"), "") | parts, "1", month)
    if start and parts.get("week"):
        fourth = start.replace(day=4)  # of January, which the first ISO week always holds
        start = fourth + timedelta(weeks=int(parts["week"]) - 1, days=-fourth.weekday())
    return {start} if start else set()


def days_of(moment: datetime) -> float:
    return (moment - DAY_ZERO) / timedelta(days=1)


def moment_of(days: float) -> datetime:
    return DAY_ZERO + timedelta(days=days)


def _moment(parts: dict[str, str], day: str, month: str) -> datetime | None:
    year, hour = int(parts["year"]), int(parts["hour"] or 0)
    if len(parts["year"]) == 2:
        year += 2000 if year < 50 else 1900
    if parts["half"]:
        hour = hour % 12 + 12 * (parts["half"].lower() == "pm")
    try:
        number = int(month) if month.isdecimal() else _MONTH_NUMBERS[month.lower()]
        return datetime(year, number, int(day), hour, int(parts["minute"] or 0), int(parts["second"] or 0))
    except (KeyError, ValueError):
        return None
