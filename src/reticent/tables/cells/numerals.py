"""Numbers as people write them: with thousands marks, a decimal comma, a currency, a per cent sign or brackets."""

import math
import re
import unicodedata
from collections.abc import Callable

from reticent.data_file import COMMA, POINT

POINT_OR_THOUSANDS = r"^[+-]?[1-9]\d{0,2}\.\d{3}$"

_DRESSED = re.compile(
    r"(?:[$€£¥₹] *(?=\())?(?P<open>\()?(?P<sign>[+-]?) ?[$€£¥₹]? ?(?P<inner_sign>-?)(?P<digits>[\d.,](?:[\d.,' ]*\d)?)"
    r" ?(?:[$€£¥₹]|(?P<percent>%))?(?(open)\)|(?P<last_sign>-?))",
    re.ASCII,
)
_ACCOUNTING_ZERO = re.compile(r"[$€£¥₹] *[-—]|[-—] *[$€£¥₹]")
_EXPONENT = re.compile(r"([+-]?\d+)(?:[.,](\d+))?([eE][+-]?\d+)", re.ASCII)
# Groups of two are how India writes lakhs and crores.
_BODIES = {
    decimal: re.compile(
        rf"(?:\d*|[1-9]\d{{0,2}}(?P<group>[{group}' ])(?:\d{{2,3}}(?P=group))*\d{{3}})(?:\{decimal}\d+)?", re.ASCII
    )
    for decimal, group in ((POINT, COMMA), (COMMA, POINT))
}
_LOOKALIKES = str.maketrans("−–’", "--'")
_LONGEST = 60


def readings(text: str) -> dict[str, float]:
    """The value under each decimal mark that makes a number of `text`. 1,234 has two that differ."""
    if len(text) > _LONGEST:
        return {}
    if not text.isascii():
        if any(unicodedata.category(character) == "No" for character in text):  # 10² is not 102
            return {}
        text = unicodedata.normalize("NFKC", text).translate(_LOOKALIKES)
    if _ACCOUNTING_ZERO.fullmatch(text):
        return dict.fromkeys(_BODIES, 0.0)
    if scientific := _EXPONENT.fullmatch(text):
        value = float("{}.{}{}".format(*scientific.groups("0")))
        return dict.fromkeys([mark for mark in _BODIES if mark in text] or _BODIES, value)
    if not (parts := _DRESSED.fullmatch(text)):
        return {}
    sign = "-" if parts["open"] or "-" in (parts["sign"], parts["inner_sign"], parts["last_sign"]) else ""
    found = {}
    for mark, body in _BODIES.items():
        if body.fullmatch(parts["digits"]):
            bare = re.sub(rf"[^\d{mark}]", "", parts["digits"]).replace(mark, ".")
            found[mark] = float(sign + bare + ("e-2" if parts["percent"] else ""))
    return found


def beyond_doubt(number: str) -> str:
    """A number that a program stored, spelled so that --decimal comma cannot take its point for a thousands mark."""
    return f"{number}0" if re.fullmatch(POINT_OR_THOUSANDS, number) else number


def read_numeral(text: str) -> float:
    """NaN unless the cell alone settles its value."""
    values = set(readings(text).values())
    return values.pop() if len(values) == 1 else math.nan


# Numbers that come with a mark or a unit of measure: <5, 90+, 12.3 H, 70 kg, 1 days 09:06:00, $1.2M.

_HOUR, _DAY = 3600.0, 86400.0
PRESSURES = "systolic/diastolic"  # the unit in which 130/85 is 130.085, so that one number holds both
# Each unit that can be converted: what it measures, its size, and its other names.
_UNITS = {
    "ms": ("time", 1e-3, "msec millisecond"),
    "s": ("time", 1.0, "sec second"),
    "min": ("time", 60.0, "minute"),
    "h": ("time", _HOUR, "hr hour"),
    "days": ("time", _DAY, "d day"),
    "weeks": ("time", 7 * _DAY, "w wk week"),
    "months": ("time", 365.25 / 12 * _DAY, "mo mon mth month"),
    "years": ("time", 365.25 * _DAY, "y yr year yo"),
    "mcg": ("mass", 1e-6, "ug μg"),
    "mg": ("mass", 1e-3, "milligram"),
    "g": ("mass", 1.0, "gram"),
    "kg": ("mass", 1e3, "kilo kilogram"),
    "oz": ("mass", 28.349523125, "ounce"),
    "lb": ("mass", 453.59237, "pound"),
    "mm": ("length", 1e-3, ""),
    "cm": ("length", 1e-2, ""),
    "m": ("length", 1.0, "metre meter"),
    "km": ("length", 1e3, ""),
    "in": ("length", 0.0254, 'inch inches "'),
    "ft": ("length", 0.3048, "foot feet '"),
    "miles": ("length", 1609.344, "mi mile"),
    "ml": ("volume", 1e-3, "cc"),
    "l": ("volume", 1.0, "litre liter"),
    "°C": ("temperature", 1.0, "°c degc"),
    "°F": ("temperature", 5 / 9, "°f degf"),
    "g/dL": ("concentration", 10.0, "g/dl"),
    "g/L": ("concentration", 1.0, "g/l mg/ml"),
    "mg/dL": ("concentration", 1e-2, "mg/dl"),
    "mg/L": ("concentration", 1e-3, "mg/l mcg/ml ug/ml μg/ml"),
    "mcg/dL": ("concentration", 1e-5, "mcg/dl ug/dl μg/dl"),
    "ng/mL": ("concentration", 1e-6, "ng/ml mcg/l ug/l μg/l"),
    "ng/L": ("concentration", 1e-9, "ng/l pg/ml"),
    "mmol/L": ("molarity", 1e-3, "mmol/l"),
    "umol/L": ("molarity", 1e-6, "umol/l μmol/l"),
    "nmol/L": ("molarity", 1e-9, "nmol/l"),
    "pmol/L": ("molarity", 1e-12, "pmol/l"),
    PRESSURES: ("two pressures", 1.0, ""),
}
UNITS = tuple(_UNITS)
UNIT_NAMED = {
    name + plural: unit
    for unit, (_, _, others) in _UNITS.items()
    for name in (unit, *others.split())
    for plural in ("", "s" * (len(name) > 1))
}
_ZEROS = {"°F": 32.0}
_MULTIPLES = {"k": 1e3, "K": 1e3, "M": 1e6, "mn": 1e6, "million": 1e6, "bn": 1e9, "billion": 1e9}
# Other units are passed over. After a space any one word may be a unit, but 12A is a bed and 3B is a stage.
_OTHER_UNIT = re.compile(r"(?i:mmhg|bpm|[kh]pa|kcal|iu|x|[a-zμ]{1,4}/[\w./²]{1,12})|°|[HL]")
_CURRENCY = r"(?:USD|EUR|GBP|CHF|CAD|AUD|JPY|INR|SEK|NOK|DKK|PLN|BRL|CNY|Rs\.?|kr\.?|(?:R|US|A|C)\$)"
_PARTS = re.compile(
    rf"(?P<mark>[<>]=?|[≤≥~≈])? ?(?:{_CURRENCY} ?)?(?P<number>[-+−]?[$€£¥₹]?[\d.,](?:[\d.,]*\d)?(?:[eE][+-]?\d+)?%?)"
    r"(?P<more>\+)?(?P<gap> *)(?P<word>[^\d\s*(+][^\s*(+]{0,15})?(?P<flag> ?(?:\*+|\+|\(\w{1,8}\))| [HL])?"
)
_CLOCK = re.compile(
    r"(?:([+-]?\d+) days?,? \+?)?(-?)(\d{1,4}):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))? ?(?:([ap])\.?m\.?)?", re.IGNORECASE
)
_ISO_PERIOD = re.compile(
    r"P(?=.*\d)(?:#Y)?(?:#M)?(?:#W)?(?:#D)?(?:T(?:#H)?(?:#M)?(?:#S)?)?".replace("#", r"(\d+(?:\.\d+)?)")
)
_ISO_UNITS = ("years", "months", "weeks", "days", "h", "min", "s")
_TERM = re.compile(r"""(\d+(?:\.\d+)?) ?([a-z]+|['"])(?:,? (?:and )?)?""")
_BLOOD_PRESSURE = re.compile(r"(?:BP:? ?)?([6-9]\d|[12]\d\d) ?(?:[/\\|]|over) ?([2-9]\d|1\d\d)(?: ?mm ?Hg)?", re.I)
_LONGEST_QUANTITY = 60


def read_quantity(text: str) -> tuple[float, str]:
    """The value, or NaN, and its unit if that is one of UNITS. A bound such as <5 counts as its limit."""
    if len(text) > _LONGEST_QUANTITY or not any(map(str.isdigit, text)):
        return math.nan, ""
    text = text if text.isascii() else unicodedata.normalize("NFKC", text.replace("²", "^2").replace("’", "'"))
    if (pressure := _BLOOD_PRESSURE.fullmatch(text)) and int(pressure[1]) > int(pressure[2]):
        return int(pressure[1]) + int(pressure[2]) / 1000, PRESSURES
    if compound := _compound(text):
        return compound
    if not (parts := _PARTS.fullmatch(text)):
        return math.nan, ""
    number, word = parts["number"], (parts["word"] or "").removesuffix(".")
    value = float(number) if re.fullmatch(POINT_OR_THOUSANDS, number) else read_numeral(number)
    if word in ("CR", "DR"):  # a credit and a debit, as in a statement of what is owed
        return -value if word == "CR" else value, ""
    if word in _MULTIPLES:
        return value * _MULTIPLES[word], ""
    if unit := UNIT_NAMED.get(word if len(word) == 1 else word.lower(), "l" if word == "L" else ""):
        return value, unit
    is_unit = not word or (parts["gap"] and word[0].isalpha()) or word == "%" or _OTHER_UNIT.fullmatch(word)
    return value if is_unit else math.nan, ""


def in_unit(value: float, unit: str, wanted: str) -> float:
    """At its face value if either unit is unknown, or if they measure different things."""
    if unit == "m" and wanted and _UNITS[wanted][0] == "time":
        unit = "months" if wanted in ("months", "years") else "min"
    if unit == PRESSURES != wanted:
        return float(math.floor(value))
    if not unit or not wanted or unit == wanted or not are_convertible(unit, wanted):
        return value
    return (value - _ZEROS.get(unit, 0)) * _UNITS[unit][1] / _UNITS[wanted][1] + _ZEROS.get(wanted, 0)


def are_convertible(unit: str, other: str) -> bool:
    return _UNITS[unit][0] == _UNITS[other][0]


def with_number(text: str, respell: Callable[[str], str]) -> str:
    """A quantity whose number has been written in another way."""
    parts = _PARTS.fullmatch(text) if len(text) <= _LONGEST_QUANTITY else None
    return text[: parts.start("number")] + respell(parts["number"]) + text[parts.end("number") :] if parts else text


def _compound(text: str) -> tuple[float, str] | None:
    """A sum of several units, in hours, inches or pounds. A time of day is the hours since midnight."""
    if clock := _CLOCK.fullmatch(text):
        days, sign, hours, minutes, seconds, half = clock.groups("")
        whole = int(hours) % 12 + 12 * (half.lower() == "p") if half else int(hours)
        return 24 * int(days or 0) + float(f"{sign}1") * (whole + int(minutes) / 60 + float(seconds or 0) / _HOUR), "h"
    if period := _ISO_PERIOD.fullmatch(text):
        terms = [(float(value), unit) for value, unit in zip(period.groups(), _ISO_UNITS, strict=True) if value]
    else:
        spelled = re.sub(r"^(\d+h\d\d)$", r"\1min", re.sub(r"^(\d' ?\d\d?)$", r'\1"', text.lower()))
        terms = [(float(value), UNIT_NAMED.get(word, "")) for value, word in _TERM.findall(spelled)]
        if len(terms) < 2 or _TERM.sub("", spelled) or not all(unit for _, unit in terms):
            return None
    meaning_of_m = "months" if terms[0][1] == "years" else "min" if terms[0][1] in ("days", "h") else "m"
    terms = [(value, meaning_of_m if unit == "m" else unit) for value, unit in terms]
    if len(terms) > 1 and terms[0][1] == "m" and terms[1][1] == "s":
        terms[0] = terms[0][0], "min"
    measures = {_UNITS[unit][0] for _, unit in terms}
    wanted = {"time": "h", "length": "in", "mass": "lb"}.get(measures.pop()) if len(measures) == 1 else None
    return (sum(in_unit(value, unit, wanted) for value, unit in terms), wanted) if wanted else None
