import hashlib
import unicodedata
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import bquantal as bq
from bquantal.reading import text

CLEAN = [[0.5, 1, 20], [1.5, 9, 20], [1200, 18, 21]]
TABLE = pd.DataFrame(CLEAN, columns=["Dose", "Dead", "Total"])


@pytest.fixture
def read(tmp_path):
    def read(content, encoding="utf-8", **options):
        path = tmp_path / "assay.csv"
        path.write_bytes(content.encode(encoding))
        return bq.read(path, **options)

    return read


def series(column, *labels):
    lines = (f"{label},{x},{x},5\n" for label in labels for x in (1, 2, 3))
    return f"{column},dose,dead,n\n{''.join(lines)}"


def rows(data):
    return data.to_frame().to_numpy().tolist()


@pytest.mark.parametrize(
    "content",
    [
        "level,responses,trials\n0.5,1,20\n1.5,9,20\n1200,18,21\n",
        "DOSE (µg);Killed;N\r\n0,5;1;20\r\n\r\n1,5;9;20\r\n1.200,0;18;21\r\n;;\r\n",
        "Trial 7, 3 May\nDose response, lab 2\n\nconc\tNo. dead\tNumber tested\t\n"
        "0.5\t1\t20\t\n1.5\t9\t20\t\n1200\t18\t21\t",
        'sep=,\n"dose_mg","n_dead","n","% dead"\n"0,5",1,20,5\n"1,5",9,20,45\n1200,18,21,86\n',
        "stress  failed  tested\n  0.5   1  20\n  1.5   9  20\n 1200  18  21\n",
        "dose , dead , n \n0.5 ,1 ,20 \n1.5\xa0,9 ,20 \n1 200 ,18 ,21 \n",
        "Alive,Velocity,Dead\n19,.5,1\n11,1.5,9\n3,1.2e3,18.0\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "cp1252", "utf-16"])
def test_files_as_people_save_them(read, content, encoding):
    assert rows(read(content, encoding)) == CLEAN


@pytest.mark.parametrize("words", [("0", "1"), ("No", "YES"), ("false", "True"), ("no-go", "Go")])
def test_one_row_for_each_specimen(read, words):
    content = "Shot,Velocity,Result\n1,800,{}\n2,900,{}\n".format(*words)
    assert rows(read(content)) == [[800, 0, 1], [900, 1, 1]]


def test_group_names_stay_as_typed(read):
    data = read("dose,dead,n,strain\n1,1,5,007\n2,2,5,NA \n3,3,5,Müller\n", "cp1252")
    assert data.group.tolist() == ["007", "NA", "Müller"]


def test_a_name_on_a_groups_first_row_names_the_whole_group(read):
    data = read("compound,dose,dead,n\nA,1,1,5\n,2,2,5\nB,1,1,5\n,2,2,5\n,4,3,5\n")
    assert data.group.tolist() == list("AABBB")


def test_replicates_and_running_numbers_are_not_groups(read):
    assert len(read(series("replicate", 1, 2))) == 6
    content = "vial,dose,dead,n\n" + "".join(f"{i},{i % 3},1,5\n" for i in range(9))
    assert len(read(content)) == 9
    remarks = "".join(
        f"{x},1,5,{word}\n" for x, word in enumerate(["ok", "", "", "cloudy", "", ""])
    )
    assert len(read(f"dose,dead,n,seen\n{remarks}")) == 6


@pytest.mark.parametrize("content", [b"", b"dose,dead\n1,0\n", b"PK\x03\x04 cut short"])
def test_a_damaged_workbook_is_refused(tmp_path, content):
    (tmp_path / "assay.xlsx").write_bytes(content)
    with pytest.raises(bq.InputError, match="Cannot read the workbook"):
        bq.read(tmp_path / "assay.xlsx")


def test_a_workbooks_zeros_and_ones_may_be_percentages(tmp_path):
    path = tmp_path / "assay.xlsx"
    TABLE.assign(Dead=[0, 1, 1]).to_excel(path, index=False)
    with pytest.raises(bq.InputError, match="100%"):
        bq.read(path)
    assert bq.read(path, trials="Total", sheet="0").responses.sum() == 2
    with pytest.raises(bq.InputError, match="use one of 'Sheet1'"):
        bq.read(path, sheet="Data")


def test_workbooks_and_frames(tmp_path):
    path = tmp_path / "assay.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"about": ["beetles"], "by": ["lab"]}).to_excel(book, sheet_name="Notes")
        TABLE.to_excel(book, sheet_name="Data", startrow=2, startcol=1, index=False)
    assert (
        rows(bq.read(path))
        == rows(bq.read(TABLE))
        == rows(bq.read(TABLE.set_index("Dose")))
        == CLEAN
    )
    with pd.ExcelWriter(path, mode="a") as book:
        TABLE[:2].to_excel(book, sheet_name="Repeat", index=False)
    with pytest.raises(bq.InputError, match="sheet="):
        bq.read(path)
    assert rows(bq.read(path, sheet="Repeat")) == CLEAN[:2]


@pytest.mark.parametrize(
    ("content", "message", "options", "first_row"),
    [
        ("load,result\n1,pass\n2,fail\n", "responded=", {"responded": "Fail"}, [1, 0, 1]),
        ("load,pass,fail\n1,4,1\n2,2,3\n", "responses=", {"responses": "pass"}, [1, 4, 5]),
        (
            "dose,conc,dead,n\n1,7,1,5\n",
            "'dose', 'conc'.*level=",
            {"level": "CONC"},
            [7, 1, 5],
        ),
        ("amount,dead,n\n1,1,5\n", "'amount'.*level=", {"level": "amount"}, [1, 1, 5]),
        ('speed,go\n"1,432",0\n', "line 2 is '1,432'.*decimal=", {"decimal": "."}, [1432, 0, 1]),
        ("n,load,y\n1,5,0\n2,6,1\n3,5,1\n", "trials=False", {"trials": False}, [5, 0, 1]),
        ("load,y,count\n5,1,9\n", 'trials="count"', {"trials": "count"}, [5, 1, 9]),
    ],
)
def test_an_open_meaning_says_what_to_pass(read, content, message, options, first_row):
    with pytest.raises(bq.InputError, match=message):
        read(content)
    assert rows(read(content, **options))[0] == first_row


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("dose,dead (%),n\n1,10,100\n", "holds shares"),
        ("dose,dead,n\n1,10%,100\n", "line 2 is '10%'.*percentage"),
        ("dose,dead,n\n1,1,5\n\n2,,5\n", "'dead' in line 4 is empty"),
        ("dose,dead,n\n1,1,5\ncontrol,1,5\n", "line 3 is 'control'"),
        ("dose,dead,n\n1,1,5\n\ncontrol,1,5\n", "line 4 is 'control'"),
        ("dose,dead,n\n1,1,5\n\n2,,\n", "'dead' in line 4 is empty"),
        ("dose,dead,n\n1,1,5\n,,5\n2,1,5\n", "'dose' in line 3 is empty"),
        ("load,result\n?,no\n2,no\n3,yes\n", "'load' in line 2"),
        ("dose,dead,n\n1,1,5\n\nStrain B\n1,2,5\n", "line 4 is 'Strain B'.*another table"),
        ("dose,dead,n\n1,1,5\n\ndose,dead,n\n1,2,5\n", "line 4 is 'dose'.*another table"),
        ("dose,dead,n\n1,1,5\n#REF!,#REF!,#REF!\n", "line 3 is '#REF!'"),
        ("conc,total,dead\n0,10,0\n1,1,9\n", "'dead' in line 3 is 9.* 1 tested in 'total'"),
        ("dose,dead\n1,1\n2,3\n", "line 3 is '3', but nothing says how many"),
        ("dose,dead,n\n1,0.25,5\n", "whole number"),
        ("dose,dead\n1,9/8\n", "more responses than trials"),
        ("dose,dead\n1,1/8\n2,3\n", "line 3 is '3'.*7/8"),
        ("dose,dead,n\n1,1/8,9\n", "disagrees"),
        ("ID,1,10,100\na,1,2,3\n", "seem to be levels"),
        ("Title\ndose,dead,n\n1,1,5\n2,7,5\n", "line 4 is 7, more than"),
        ("dose,dead,n\n1,1,5\n2,5,3,5\n", "Line 3 has more values"),
        ("Temperature,Drop height,Result\n20,1,0\n", "could each hold the level"),
        ("dose,no response,n\n1,4,5\n", "no column for the responses"),
        ("load,result,size\n1,0,5\n2,1,5\n3,1,5\n", "trials=False"),
        ("dose,dead,alive,n\n1,1,9,1\n", "fewer than the row counts"),
        ("dose,dead,moribund,alive\n1,1,2,7\n", "'moribund'"),
        (series("agent", "A", "B"), 'group="agent"'),
        (series("agent", "A", "B") + "Control,0,1,5\n", 'group="agent"'),
        ("agent,dose,dead,n\nA,1,1,5\n,2,2,5\n,3,3,5\nB,4,1,5\n,5,2,5\n,6,3,5\n", 'group="agent"'),
        (series("hours", 24, 48), 'group="hours"'),
        (series("sex", "Male", "male"), "only in letter case"),
        (series("sex", "m", "Total", "f"), "line 5 is 'Total'.*sums up"),
        ("dose,dead,,n\n1,1,2,5\n2,3,4,5\n", "after 'dead' holds counts"),
        ("dose,dead,dose,dead\n1,1,1,0\n", "side by side"),
        ("dose,dead,n\n1_0,1,5\n", "must be a number"),
        ("dose,dead,n,sex\n1,1,5,m\n2,1,5,\t\n", "'sex' in line 3 is empty"),
        ("dose,dead,n\n10\u00b2,1,5\n", "must be a number"),
        ('dose,dead,n,note\n1,1,5,"open\n2,3,5,\n', "quotation mark"),
        ("dose,dead,n\n", "no rows of data"),
        ("1,2,5\n2,3,5\n", "no header"),
        ("", "no header"),
    ],
)
def test_no_row_is_dropped_or_misread_silently(read, content, message):
    with pytest.raises(bq.InputError, match=message):
        read(content)


def test_a_huge_file_is_refused_at_once(tmp_path):
    with (tmp_path / "huge.csv").open("wb") as file:
        file.truncate(10**10)
    with pytest.raises(bq.InputError, match="the limit is 200,000,000"):
        bq.read(tmp_path / "huge.csv")


@pytest.mark.parametrize(
    ("content", "left_out"),
    [
        ("dose,dead,n\nmg/L,count,count\n{}", {"a row of units": [[2, 2]]}),
        (
            "dose,dead,n\n(mg/L),,\n{}Total,28,61\n",
            {"a row of units": [[2, 2]], "a summary, not data": [[6, 6]]},
        ),
        ("dose (mg/L),dead,n\n{}\nEstimate,1.7,mg\nSlope,2,\n", {"a summary, not data": [[6, 7]]}),
        ("dose (mg/L),dead,n\n{},28,61\n", {"a summary, not data": [[5, 5]]}),
        ("dose (mg/L),dead,n\n{}\nLC50,2,\n95% CI,1,3\n", {"a summary, not data": [[6, 7]]}),
        ("dose [mg/L],dead,n\n{}Counted by A. N.\n", {"a summary, not data": [[5, 5]]}),
        (
            "dose (mg/L),dead,n,x.started\nNA,NA,,1.5\n{},,,9\n",
            {"neither a level nor a response": [[2, 2], [6, 6]]},
        ),
    ],
)
def test_rows_that_are_not_data_are_passed_over_and_counted(read, content, left_out):
    data = read(content.format("0.5,1,20\n1.5,9,20\n1200,18,21\n"))
    assert rows(data) == CLEAN
    assert (data.source.rows, data.source.rows_left_out) == (3, left_out)
    assert str(data.label) == "dose (mg/L)"


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("dose,dead\n1,1\n2,7\n", {"trials": 8}, [[1, 1, 8], [2, 7, 8]]),
        ("dose,dead\n1,1\n2,7\n", {"trials": "8"}, [[1, 1, 8], [2, 7, 8]]),
        ("dilution,wells\n1,1/8\n2,7 of 9\n", {}, [[1, 1, 8], [2, 7, 9]]),
        ("dose,dead/alive\n1,1/7\n2,7/2\n", {}, [[1, 1, 8], [2, 7, 9]]),
        ("Copies,Positive,Negative\n1,1,7\n2,7,2\n", {}, [[1, 1, 8], [2, 7, 9]]),
        ("Size,Detected\n1,0\n2,1\n", {}, [[1, 0, 1], [2, 1, 1]]),
        ("Volts,effect,n\n1,1,8\n2,7,9\n", {}, [[1, 1, 8], [2, 7, 9]]),
        ("dose,dead,n,mortality\n1,1,8,12.5\n", {}, [[1, 1, 8]]),
        ("Velocity,Result\n1,PP\n2,CP\n", {}, [[1, 0, 1], [2, 1, 1]]),
        ("trials.intensity,trials.response\n1,0\n2,1\n", {}, [[1, 0, 1], [2, 1, 1]]),
        (
            "SQ,Ct\n1,Undetermined\n1,\n2,0\n2,39.5\n3,35.1\n",
            {"nondetects": True, "cutoff": 38},
            [[1, 0, 1], [1, 0, 1], [2, 0, 1], [2, 0, 1], [3, 1, 1]],
        ),
        (
            "stock\t10 pg\t100 pg\t1000 pg\na\t8\t5\t\nb\t7\t\t0\n",
            {"trials": 8},
            [[10, 8, 8, "a"], [100, 5, 8, "a"], [10, 7, 8, "b"], [1000, 0, 8, "b"]],
        ),
        ("id,Control,10^-1,10⁻²\na,0/8,7/8,3/8\n", {}, [[0, 0, 8], [0.1, 7, 8], [0.01, 3, 8]]),
        ("contrast,corrAns,key_resp.corr\n1,up,0\n2,down,1\n", {}, [[1, 0, 1], [2, 1, 1]]),
        ("dose,a,b,n\n1,2,3,9\n", {"responses": ["a", "b"]}, [[1, 2, 9, "a"], [1, 3, 9, "b"]]),
        (
            "dose,a,b,n\n1,2,3,9\n",
            {"responses": ["a", "b"], "group": False},
            [[1, 2, 9], [1, 3, 9]],
        ),
        ("dose,dead,n,h\n1,2,9,24\n1,3,9,48.0\n", {"where": {"h": 48}}, [[1, 3, 9]]),
        (
            "dose,dead,n,h\n1,2,9,a\n2,3,9,\n3,4,9,b\n",
            {"where": {"h": ["not A", "not b"]}},
            [[2, 3, 9]],
        ),
        ("a,b,dose,dead,n\nx,y,1,2,9\n", {"group": ["a", "b"]}, [[1, 2, 9, "x / y"]]),
        ("dose;dead;n;Temp (C)\n1;2;9;-4,5\n", {"covariates": "Temp"}, [[1, 2, 9, -4.5]]),
        (
            "Group,Dose,Total,Dead\nControl,0,9,0\n2,1,9,4\n3,3,9,7\n",
            {},
            [[0, 0, 9], [1, 4, 9], [3, 7, 9]],
        ),
        (
            "N,level,response\n" + "".join(f"{i + 1},{i % 3},{i % 2}\n" for i in range(8)),
            {},
            [[i % 3, i % 2, 1] for i in range(8)],
        ),
    ],
)
def test_other_layouts(read, content, options, expected):
    assert rows(read(content, **options)) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"sheet": "Data"}, "sheet= does not apply to a text file"),
        ({"where": {"sex": "x"}}, "No cell of 'sex' is 'x'"),
        ({"where": "sex=m"}, "give a dict"),
        ({"ignore": "age"}, "no column 'age' to ignore"),
        ({"level": "dose", "ignore": "dose"}, "two roles"),
        ({"trials": 0}, "whole number from 1"),
        ({"trials": 2}, "line 4 is 3, more than the 2"),
        ({"cutoff": 40}, "nondetects=True"),
    ],
)
def test_an_option_takes_effect_or_is_refused(read, options, message):
    with pytest.raises(bq.InputError, match=message):
        read(series("sex", "m", "f"), **options)


def test_names_that_differ_in_unicode_form_or_width_are_one(read):
    names = [unicodedata.normalize("NFD", "é"), "é", "\uff21", "A"]
    assert read(series("strain", *names)).group_names == ("é", "A")
    data = bq.Data([1, 2, 3, 4], [0, 1, 0, 1], group=names, covariates={"lot": names})
    assert data.group.tolist() == data.covariates["lot"].tolist() == ["é", "é", "A", "A"]


def workbook(path, lines, change=lambda book: None):
    book = openpyxl.Workbook()
    for line in [list(TABLE), *lines]:
        book.active.append(line)
    change(book)
    book.save(path / "assay.xlsx")
    return path / "assay.xlsx"


@pytest.mark.parametrize(
    ("line", "message"),
    [
        (["#REF!"] * 3, "'Dose' in row 3 is '#REF!'"),
        (["=A2*2", "=B2", "=C2"], "'Dose' in row 3 is a formula with no saved value"),
        ([1, 2, 20, "#DIV/0!"], "row 3 is '#DIV/0!'"),
    ],
)
@pytest.mark.parametrize("below", [[], CLEAN[1:]])
def test_a_spreadsheets_error_is_never_a_blank(tmp_path, line, message, below):
    with pytest.raises(bq.InputError, match=message):
        bq.read(workbook(tmp_path, [CLEAN[0], line, *below]))


def test_an_error_is_not_a_merged_group_name(read):
    with pytest.raises(bq.InputError, match="'group' in line 4 is '#N/A'"):
        read("group,dose,dead,n\nA,1,1,5\n,2,2,5\n#N/A,1,1,5\n,2,2,5\n")


def test_hidden_rows_and_sheets(tmp_path):
    def hide(book):
        book.copy_worksheet(book.active).sheet_state = "hidden"
        book.move_sheet("Sheet Copy", -1)
        book["Sheet"].row_dimensions[5].hidden = True
        book.active = book["Sheet"]

    path = workbook(tmp_path, [*CLEAN, [7, 7, 7]], hide)
    with pytest.raises(bq.InputError, match="hides the rows 5"):
        bq.read(path)
    data = bq.read(path, hidden_rows="skip")
    assert (rows(data), data.source.sheet) == (CLEAN, "Sheet")
    assert "Left out 1 row (row 5): hidden" in str(data.source)
    assert "Sheets not used: 'Sheet Copy'" in str(data.source)
    assert len(bq.read(path, hidden_rows="use")) == len(bq.read(path, sheet="Sheet Copy")) == 4


def test_hidden_rows_of_an_open_document(tmp_path):
    def row(cells, attribute=""):
        cell = '<table:table-cell office:value-type="string"><text:p>{}</text:p></table:table-cell>'
        return f"<table:table-row {attribute}>{''.join(map(cell.format, cells))}</table:table-row>"

    spaces = " ".join(
        f'xmlns:{name}="urn:oasis:names:tc:opendocument:xmlns:{name}:1.0"'
        for name in ("office", "table", "text")
    )
    body = row(TABLE) + row([7, 7, 7], 'table:visibility="filter"') + "".join(map(row, CLEAN))
    with zipfile.ZipFile(tmp_path / "assay.ods", "w") as file:
        file.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        file.writestr("META-INF/manifest.xml", "<manifest/>")
        file.writestr(
            "content.xml",
            f"<office:document-content {spaces}><office:body><office:spreadsheet>"
            f'<table:table table:name="A">{body}</table:table>'
            "</office:spreadsheet></office:body></office:document-content>",
        )
    assert rows(bq.read(tmp_path / "assay.ods", hidden_rows="skip")) == CLEAN


def outcome(read, content):
    try:
        data = read(content)
    except bq.InputError as error:
        return str(error).replace("'", "")
    return rows(data), str(data.source)


@given(
    st.sampled_from([",.", ";,", ";.", "\t,", "\t."]),
    st.sampled_from(["1", "1.5"]),
    st.sampled_from(
        [
            "",
            "||",
            "007|2.5|1|5",
            "7|1.200|1|5",
            "7|3|9|5",
            "7|3||5",
            "7|x|1|5",
            "7|3|1|5|4",
            "Total||6|9",
            "7|#N/A|1|5",
            '"a\nb"|3|1|5',
            '"a|3|1|5',
            "NA|3|1|5",
            "7|inf|1|5",
        ]
    ),
)
def test_a_long_file_reads_as_a_short_one_does(tmp_path_factory, marks, level, odd_line):
    path = tmp_path_factory.getbasetemp() / "long.csv"
    lines = ["lot|dose|dead|n", *[f"7|{level}|1|5"] * 120, odd_line, "7|2|3|5"]
    path.write_text("\n".join(lines).translate(str.maketrans("|.", marks)))
    usual = outcome(bq.read, path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(text, "SAMPLE_LINES", 10)
        assert outcome(bq.read, path) == usual


def test_a_long_file_is_parsed_by_pandas(read, monkeypatch):
    monkeypatch.delattr(text, "_padded")
    level = np.random.default_rng(0).lognormal(size=2000)
    data = read(pd.DataFrame({"level": level, "result": level > 1}).to_csv(index=False))
    np.testing.assert_allclose(data.level, level, rtol=1e-13)
    assert data.responses.tolist() == (level > 1).tolist()


def test_every_result_says_what_it_used(read, tmp_path):
    lines = [f"{lot},{x},{x + 3 * (lot == 'b')},12,Y,Ann" for lot in "ab" for x in (1, 3, 5, 8)]
    content = "\n".join(["lot,Dose (mg),dead,n,Valid,by", *lines, "a,9,0,12,N,Ann"])
    data = read(content, where={"Valid": "Y"})
    assert data.source.sha256 == hashlib.sha256(content.encode()).hexdigest()
    assert rows(bq.read(data.source.path, **data.source.options)) == rows(data)
    assert data.source.describe() == [
        f"Read 8 rows of {tmp_path / 'assay.csv'}: level 'Dose (mg)'; responses 'dead'; "
        "trials 'n'; group 'lot'; rows chosen by 'Valid'.",
        "Left out 1 row (line 10): only those where 'Valid' is 'Y' count.",
        "Columns not used: 'by'.",
    ]
    fits, free = bq.fit(data), bq.fit(data, method="spearman-karber")
    for result in (fits, fits["a"], free, free["a"]):
        assert repr(result).count(str(data.source)) == 1
        assert "L_p of Dose (mg) by" in repr(result)


def test_the_shared_data_sets_need_no_option(shared):
    for path in (shared / "data").glob("*.csv"):
        table = pd.read_csv(path)
        assert rows(bq.read(path)) == table.to_numpy().tolist()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_a_short_name_keeps_its_letters(tmp_path, encoding):
    for name in "éÖß" + ("" if encoding == "cp1252" else "Ж雌♀αש"):
        text = f"group,dose,n,dead\n{name},1,20,2\n{name},2,20,9\n"
        (tmp_path / "a.csv").write_text(text, encoding)
        assert bq.read(tmp_path / "a.csv").group_names == (name,)


def test_a_second_block_is_not_given_the_first_ones_trials():
    columns = {"Dose": [1, 2, 4], "n": 20, "Dead": [1, 5, 12], "n.1": 30, "Dead.1": [2, 9, 15]}
    with pytest.raises(bq.InputError, match=r"'n', 'n\.1' could each hold the trials"):
        bq.read(pd.DataFrame(columns), responses="Dead.1")
