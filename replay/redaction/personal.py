"""Recognising personal data, and making stand-ins for it that pass the same checks as the real thing."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator

from toolfarm.common.values import Json
from toolfarm.replay.files.values import unpacked
from toolfarm.replay.redaction.credentials import START
from toolfarm.replay.redaction.stand_ins import StandIns

PERSONAL_FIELDS = (
    *("first_name", "given_name", "middle_name", "last_name", "family_name", "surname", "full_name"),
    *("customer_name", "contact_name", "email", "email_address", "phone", "phone_number", "mobile", "telephone"),
    *("address", "address1", "address2", "address_line1", "address_line2", "street", "street_address"),
    *("dob", "date_of_birth", "birth_date", "birthday", "ssn", "passport_number", "national_id", "tax_id"),
    *("card_number", "iban"),
)

_FIELDS = frozenset(name.replace("_", "") for name in PERSONAL_FIELDS)
_MARKS_A_PERSON = frozenset(("email", "emailaddress", "phone", "phonenumber", "dob", "dateofbirth"))
_OCTET = r"(?:25[0-5]|2[0-4]\d|1\d\d|[1-9]?\d)"
_EMAIL = r"(?<![.+%_-])[A-Za-z0-9][\w.+%-]{0,63}+@(?:[A-Za-z0-9-]{1,63}\.){1,8}[A-Za-z]{2,24}"
_IPV4 = rf"(?<!\.){_OCTET}(?:\.{_OCTET}){{3}}(?!\.\d)"
_CARD = r"(?<![.-])(?:4\d{3}|5[1-5]\d\d|6011)(?:[ -]?\d{4}){3}|(?<![.-])3[47]\d\d[ -]?\d{6}[ -]?\d{5}"
_PHONE = r"\+\d{1,3}(?:[ .-]?\(?\d\)?){7,13}|(?<![.-])(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}"
_SSN = r"(?<!-)\d{3}-\d\d-\d{4}"
_IBAN = r"[A-Z]{2}\d\d(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?"
PATTERN = re.compile(rf"{START}(?:{_EMAIL}|{_IPV4}|{_CARD}|{_PHONE}|{_SSN}|{_IBAN})(?![A-Za-z0-9])", re.ASCII)
JOINED_NAME = re.compile(r"[a-z]+[._-][a-z]+")

_LINE = re.compile(r"^[ \t*-]*([A-Za-z][\w ]{1,20}):[ *]+['\"]?([^\n'\"]{2,120})['\"]?$", re.MULTILINE)


def _plain(name: str) -> str:
    return re.sub("[ _-]", "", name).lower()


def is_personal(name: str) -> bool:
    return _plain(name) in _FIELDS


def _passes_luhn(text: str) -> bool:
    digits = [int(digit) for digit in reversed(text) if digit.isdigit()]
    return (sum(digits[::2]) + sum(sum(divmod(2 * digit, 10)) for digit in digits[1::2])) % 10 == 0


def _iban_remainder(text: str) -> int:
    return int("".join(str(int(mark, 36)) for mark in text[4:] + text[:4] if mark != " ")) % 97


def passes_its_check(match: str) -> bool:
    """Long ids look like card and account numbers, but seldom have their check digits."""
    if re.fullmatch(_CARD, match):
        return _passes_luhn(match)
    return _iban_remainder(match) == 1 if re.fullmatch(_IBAN, match, re.ASCII) else True


def disguised(value: str, stand_ins: StandIns) -> str:
    """A value of the same shape: an address stays an address, and a date a date."""
    if re.fullmatch(_EMAIL, value):
        rest, _, top_level = value.rpartition(".")
        return f"{stand_ins.shaped(rest)}.{top_level}"
    if re.fullmatch(_IPV4, value, re.ASCII):
        octets = value.split(".")
        shifts = (stand_ins.offset(f"address {octets[:place]}", 256) for place in range(4))
        return ".".join(str((int(octet) + shift) % 256) for octet, shift in zip(octets, shifts))
    if re.fullmatch(_CARD, value, re.ASCII) and _passes_luhn(value):
        return value[:2] + stand_ins.shaped(value[2:], lambda rest: _passes_luhn(value[:2] + rest))
    if re.fullmatch(_IBAN, value, re.ASCII):
        account = stand_ins.shaped(value[4:])
        return f"{value[:2]}{98 - _iban_remainder(f'{value[:2]}00{account}'):02}{account}"
    if re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        try:
            day = datetime.date.fromisoformat(value)
        except ValueError:
            return stand_ins.shaped(value)
        # The year stays, so that rules about age still hold.
        start = day.replace(month=1, day=1)
        days = (day.replace(month=12, day=31) - start).days + 1
        moved = ((day - start).days + 1 + stand_ins.offset(f"year {day.year}", days - 1)) % days
        return (start + datetime.timedelta(moved)).isoformat()
    if value.startswith("+") and len(digits := [place for place, mark in enumerate(value) if mark.isdigit()]) > 10:
        # The country code stays, so that a number joins with its national form.
        return value[: digits[-10]] + stand_ins.shaped(value[digits[-10] :])
    return stand_ins.shaped(value)


def named_values(value: Json, name: str = "") -> Iterator[str]:
    """The personal data that fields name, also in JSON, Python or "Name: value" text."""
    if isinstance(value, list):
        for item in value:
            yield from named_values(item, name)
    elif isinstance(value, dict):
        texts = {_plain(key): item for key, item in value.items() if isinstance(item, str)}
        if "name" in texts and texts.keys() & _MARKS_A_PERSON:
            yield texts["name"]
        if texts.get("firstname") and texts.get("lastname"):
            # Ids and logins are often made of the name.
            yield from (f"{texts['firstname']}{joint}{texts['lastname']}".lower() for joint in "._-")
        for key, item in value.items():
            yield from named_values(item, key)
    elif isinstance(value, str) and (inner := unpacked(value)) is not value:
        yield from named_values(inner, name)
    elif is_personal(name) and (isinstance(value, str) or (type(value) is int and value > 99_999)):
        yield str(value)
    elif isinstance(value, str) and ":" in value:
        yield from (text.strip() for label, text in _LINE.findall(value) if is_personal(label))
