"""Space in an export's cells is kept where it is part of the text, and dropped where it only pads the columns."""

import pytest

from toolfarm.environments.store.state import TableSpec
from toolfarm.synth.data.exports import read_export
from toolfarm.synth.data.sheets import Match

RECORDED = {"C1": {"id": "C1", "note": "Called on Monday.", "visits": 1, "since": "2026-01-01"}}


def second_record(tmp_path, text):
    (tmp_path / "customers.csv").write_text(text)
    (sheet,) = read_export([tmp_path / "customers.csv"])
    return list(Match(sheet, TableSpec("customers", ("id",)), RECORDED).records())[1][1]


@pytest.mark.parametrize(
    ("cell", "note"), [("Left. ", "Left. "), ("  - Left", "  - Left"), ('" a, ""b""\n"', ' a, "b"\n'), (" ", " ")]
)
def test_text_keeps_its_space_and_other_types_do_not(tmp_path, cell, note):
    text = f"id,note,visits,since\nC1,Called on Monday.,1,2026-01-01\n C2 ,{cell}, 2 , 2026-02-02 \n"
    assert second_record(tmp_path, text) == {"id": "C2", "note": note, "visits": 2, "since": "2026-02-02"}


@pytest.mark.parametrize(
    "text",
    [
        'id, note, visits\nC9, Other, 1\nC2, "Left, then came", 2\n',
        "id |note              |visits\nC1 |Called on Monday. |1\nC2 |Left, then came   |2\n",
        "id;note;visits\nC1 ;Called on Monday. ;1 \nC2 ;Left, then came ;2 \n",
    ],
)
def test_padding_is_dropped(tmp_path, text):
    assert second_record(tmp_path, text) == {"id": "C2", "note": "Left, then came", "visits": 2}
