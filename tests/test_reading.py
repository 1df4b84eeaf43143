import pytest

import bquantal as bq


def test_clean_csv(tmp_path):
    path = tmp_path / "assay.csv"
    path.write_text("Dose,responses,trials\n1,2,10\n2,7,10\n")
    assert bq.read(path, level="Dose").to_frame().to_numpy().tolist() == [[1, 2, 10], [2, 7, 10]]
    with pytest.raises(bq.InputError, match=r"'Conc'.*Dose"):
        bq.read(path, level="Conc")
