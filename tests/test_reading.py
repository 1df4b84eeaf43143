import pandas as pd
import pytest

import bquantal as bq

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
            r"\['dose', 'conc'\].*level=",
            {"level": "CONC"},
            [7, 1, 5],
        ),
        ("amount,dead,n\n1,1,5\n", "'amount'.*level=", {"level": "amount"}, [1, 1, 5]),
        ('speed,go\n"1,432",0\n', "line 2 is '1,432'.*decimal=", {"decimal": "."}, [1432, 0, 1]),
        ("n,load,y\n1,5,0\n2,6,1\n3,5,1\n", "trials=False", {"trials": False}, [5, 0, 1]),
        ("load,y,count\n5,1,9\n", "trials='count'", {"trials": "count"}, [5, 1, 9]),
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
        ("dose,dead,n\n1,1,5\nTotal,1,5\n", "line 3 is 'Total'"),
        ("Title\ndose,dead,n\n1,1,5\n2,7,5\n", "line 4 is 7, more than"),
        ("dose,dead,n\n1,1,5\n2,5,3,5\n", "Line 3 has more values"),
        ("Temperature,Drop height,Result\n20,1,0\n", "could each hold the level"),
        ("dose,no response,n\n1,4,5\n", "no column for the responses"),
        ("load,result,size\n1,0,5\n2,1,5\n3,1,5\n", "trials=False"),
        ("dose,dead,alive,n\n1,1,9,1\n", "fewer than the row counts"),
        ("dose,dead,moribund,alive\n1,1,2,7\n", "'moribund'"),
        (series("agent", "A", "B"), "group='agent'"),
        (series("agent", "A", "B") + "Control,0,1,5\n", "group='agent'"),
        ("agent,dose,dead,n\nA,1,1,5\n,2,2,5\n,3,3,5\nB,4,1,5\n,5,2,5\n,6,3,5\n", "group='agent'"),
        (series("hours", 24, 48), "group='hours'"),
        (series("sex", "Male", "male"), "only in letter case"),
        (series("sex", "m") + "Total,6,6,15\n", "line 5 is 'Total'.*sums up"),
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
