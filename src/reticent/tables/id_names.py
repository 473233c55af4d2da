"""What a column's name says about whether it holds people's ids."""

import re
from collections.abc import Iterable

_PERSON = (
    "patient|pat|pt|person|pers|people|individual|subject|subj|usubj|participant|respondent|resident|citizen|"
    "customer|cust|client|member|mbr|borrower|applicant|debtor|obligor|consumer|cardholder|policyholder|"
    "accountholder|insured|claimant|beneficiary|bene|enrollee|enrolee|subscriber|employee|emp|student|user|donor|"
    "child|infant|mother|pupil|driver|voter|tenant|veteran|worker|passenger|inmate|guarantor|"
    "paciente|cliente|patienten|kunde|kunden"
)
_ID = "id|ids|identifier|uid|uuid|guid|key|sk|no|nr|num|nbr|number|nummer|ref|reference|hash|token"
_NATIONAL = (
    "mrn|ssn|empi|nhs|nino|medicalrecord|socialsecurity|nationalid|nationalinsurance|passport|healthcard|taxpayer"
)
_DISGUISED = "unique|hashed|anon|anonymous|anonymised|anonymized|masked|pseudo|encrypted|deid|master|source|study"
# "no", "num" and "number" before the noun make a count, as in num_patients.
_OF_A_PERSON = re.compile(
    rf"({_DISGUISED})?(({_PERSON})({_DISGUISED})?({_ID})|id({_PERSON})|({_PERSON})?({_NATIONAL})({_ID})?)"
    rf"({_DISGUISED}|hash)?(x|y|v)?"  # a merge adds _x or _y, and a version v2
)
_MAYBE_OF_A_PERSON = re.compile(
    rf"(.*({_PERSON}|account|acct|loan|policy|household|case)({_ID}|code))|({_PERSON})(name|email)?|"
    rf"({_DISGUISED})?(account|email|emailaddress|fullname|id|uid|uuid|guid|pid|eid|cid|identifier|recordid)"
)
_OF_ANYTHING = re.compile(rf"(^|[\W_])(?i:{_ID})$|^(?i:id)[\W_]|[a-z](I[dD]|No|Number|Key)$")
_OF_A_THING = re.compile(
    "hospital|site|facility|clinic|ward|branch|store|merchant|provider|product|item|drug|diag|procedure|type|category|"
    "zip|post|county|region|city"
)
_NOT_AN_ID = ("nhs", "passport", "taxpayer", "socialsecurity", "nationalinsurance", "healthcard", "medicalrecord")


def names_a_person(name: str) -> bool:
    """Such as patient_id, CustomerNo or MRN."""
    return bool(_OF_A_PERSON.fullmatch(_letters(name))) and _letters(name) not in _NOT_AN_ID


def may_name_a_person(name: str) -> bool:
    """Such as id, patient or account_no, which may also be a row's number or a category."""
    return names_a_person(name) or bool(_MAYBE_OF_A_PERSON.fullmatch(_letters(name)))


def names_an_id(name: str) -> bool:
    """Of anything, such as hospital_id."""
    return bool(_OF_ANYTHING.search(name))


def names_a_thing(name: str) -> bool:
    """Such as product_id, whose values many people share."""
    return bool(_OF_A_THING.search(_letters(name)))


def person_column(names: Iterable[str]) -> str | None:
    """The one column that is named as a person's id. There is none if several are."""
    found = list(filter(names_a_person, names))
    return found[0] if len(found) == 1 else None


def _letters(name: str) -> str:
    return re.sub(r"[^a-z]", "", name.casefold().replace("#", "no"))
