"""Tables as people save them give the clean table's result, or a message that names the cause."""

import gzip

import numpy as np
import pytest

from bounded_sde.core.case import Case
from bounded_sde.errors import BsdeError
from bounded_sde.files.tracks import import_tracks

CLEAN = "id,time,x\n10,0,0.5\n10,1,1234.5\n9,0,-0.25\n9,1,2\n"
EUROPEAN = CLEAN.replace(",", ";").replace(".", ",")


def load(folder, text, dt_obs=1, name="tracks.csv", **data):
    path, content = folder / name, text.encode() if isinstance(text, str) else text
    path.write_bytes(content)
    data = {"file": str(path), "track": "id", "time": "time", "exit": "none", **data}
    result = import_tracks(Case({"state": ["x"], "dt_obs": dt_obs, "data": data}))
    assert path.read_bytes() == content
    return result


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        EUROPEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("id,time,x", "# ID ,Time, X"),
        CLEAN.replace("\n9,0", "\n\n  \n,,\n9.0,0") + ",,\n\n",
        "Drifters, x and time\n\n" + CLEAN,
        "sep=;\n" + EUROPEAN,
        CLEAN.replace("x\n", "x\n,(s),(µm)\n").encode("cp1252"),
        "\n".join('"' + line.replace(",", '","') + '"' for line in CLEAN.split()),
    ],
)
def test_saved_forms_agree(tmp_path, text):
    tracks, summary = load(tmp_path, text)
    assert tracks.state[:, 0].tolist() == [-0.25, 2, 0.5, 1234.5]
    assert (summary["rows"], summary["stay_pairs"], summary["set_aside"]) == (4, 2, {})


def test_compressed_text(tmp_path):
    assert load(tmp_path, gzip.compress(CLEAN.encode()), name="tracks.csv.gz")[1]["stay_pairs"] == 2


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace("1234.5", '"1,234"'), "decimals or thousands"),
        (CLEAN.replace("1234.5", "1,234.5"), "the header has 3 fields"),
        (EUROPEAN.replace("1234,5", "1.234"), "'1.234' in column 'x', data row 2"),
        (CLEAN.replace("0.5", "#DIV/0!"), "'#DIV/0!' in column 'x'"),
        (CLEAN.replace("0.5", "about 0.5"), "'about 0.5' in column 'x'"),
        ("id,time,x\n1,01/02/2024,0\n1,02/02/2024,0\n", "case.data.date_format: '01/02/2024'"),
        ("id,time,x,x\n1,0,0,1\n1,1,0,1\n", "two different columns"),
        (CLEAN.encode("utf-16"), "UTF-8"),
        ("id,time,x\n", "no rows"),
        ("", "no header"),
    ],
)
def test_doubtful_forms_are_refused(tmp_path, text, message):
    with pytest.raises(BsdeError, match=message) as caught:
        load(tmp_path, text)
    assert "\n" not in str(caught.value)


def test_a_stated_decimal_mark_settles_the_doubt(tmp_path):
    tracks, _ = load(tmp_path, "id;time;x\n1;0;1,234\n1;1;2\n", decimal=",")
    assert tracks.state[:, 0].tolist() == [1.234, 2]


def test_incomplete_rows_are_counted(tmp_path):
    _, summary = load(tmp_path, CLEAN + "9,2,n/a\n9,3,inf\n9,,1\nNone,0,1\nTotal,2,1236.75\n")
    assert summary["rows"] == 9 and summary["tracks"] == 2
    assert summary["set_aside"] == {
        "rows with no track id": 2,
        "rows with no time": 1,
        "rows with a missing coordinate": 2,
    }


@pytest.mark.parametrize(
    ("first", "second", "format"),
    [
        ("2024-02-01 00:00", "2024-02-01T01:00:00", None),
        ("2024-02-01T01:00+01:00", "2024-02-01T01:00Z", None),
        ("01.02.2024 00:00", "01.02.2024 01:00", "%d.%m.%Y %H:%M"),
    ],
)
def test_dates_become_seconds(tmp_path, first, second, format):
    tracks, summary = load(tmp_path, f"id,time,x\na,{second},1\na,{first},0\n", 3600, date_format=format)
    np.testing.assert_equal([tracks.state[:, 0], tracks.start_time], [[0, 1], [0]])
    assert summary["time_origin"] == "2024-02-01T00:00:00" and tracks.end_time == 3600


@pytest.mark.parametrize("shift", range(0, 30, 6))
def test_line_breaks_in_a_cell_make_no_rows_wherever_a_large_file_is_cut(tmp_path, shift, monkeypatch):
    monkeypatch.setattr("bounded_sde.files.tracks.text.BLOCK", 1 << 20)
    rows = "".join(f'{row // 10},{row % 10},0.5,"as in\n7,77,0.25,then"\n' for row in range(80_000))
    tracks, summary = load(tmp_path, f"id,time,x,remark{'s' * shift}\n{rows}")
    assert summary["rows"] == 80_000 and (tracks.state == 0.5).all()


@pytest.mark.parametrize("late", ["1.234", "1.234,5", "1,2,3"])
def test_a_decimal_comma_at_the_top_excuses_no_odd_number_further_down(tmp_path, late):
    rows = "".join(f"1;{time};0,5\n" for time in range(200))
    with pytest.raises(BsdeError, match="data row 201, is not a plain number"):
        load(tmp_path, f"id;time;x\n{rows}1;200;{late}\n")


def test_a_decimal_comma_in_one_column_holds_for_the_others(tmp_path):
    tracks, _ = load(tmp_path, "id;time;x\n1;0;\xa01,234\n1;0,5;\xa02,345\n", dt_obs=0.5)
    assert tracks.state[:, 0].tolist() == [1.234, 2.345]


def test_blocks_that_are_empty_or_differ_in_their_labels_join_up(tmp_path, monkeypatch):
    labels = [["", "", ""], ["ok", "ok", "lost"], ["", "new", "LOST"], ["new", "ok", "ok"]]
    tracks = ("".join(f"{id},{time},0.5,{label}\n" for time, label in enumerate(row)) for id, row in enumerate(labels))
    monkeypatch.setattr("bounded_sde.files.tracks.text.BLOCK", 64)
    text = "id,time,x,status\n" + ("\n" * 200).join(tracks)
    result, _ = load(tmp_path, text, exit={"column": "status", "values": ["lost"]})
    assert result.length.tolist() == [3, 2, 2, 3] and result.exit_wall.tolist() == [-1, 0, 0, -1]
