import hashlib
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from bayes_rt import InputError, datasets
from tests.support import get_shared_path

ROW_COUNTS = {
    "ld5": 19_440,
    "speed_acc": 31_522,
    "stroop_simon": 38_304,
    "yeon_2019": 20_160,
    "morey_2003": 64_800,
    "rahnev_2013": 50_400,
    "adler_2018": 47_520,
    "kantner_2012": 7_872,
    "hellmann_2023": 25_920,
    "forstmann_2008": 15_818,
}
LD5_CONTENT = b"0 0 0 3 1 542 0\n0 0 1 0 8 700 1\n"


@pytest.mark.slow
@pytest.mark.parametrize("name", datasets.DATASETS)
def test_load_reads_every_row_from_the_data_directory(name, monkeypatch):
    monkeypatch.setenv("BAYES_RT_DATA", str(get_shared_path("data")))
    table = datasets.load(name)
    assert len(table) == ROW_COUNTS[name]
    assert 0.2 < table["rt"].median() < 4


@pytest.fixture
def served_path(tmp_path, monkeypatch):
    """The path of a two-row "ld5" file, which `load` downloads from a local server."""
    path = tmp_path / "ld5.all"
    path.write_bytes(LD5_CONTENT)
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    monkeypatch.delenv("BAYES_RT_DATA", raising=False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(datasets, "HOST", f"http://127.0.0.1:{server.server_port}")
    monkeypatch.setattr(datasets.pooch, "os_cache", lambda _: tmp_path / "cache")
    digest = hashlib.sha256(LD5_CONTENT).hexdigest()
    dataset = replace(datasets.DATASETS["ld5"], location=path.name, sha256=digest)
    monkeypatch.setitem(datasets.DATASETS, "ld5", dataset)
    yield path
    server.shutdown()
    server.server_close()


def test_download_is_decoded_and_cached(served_path):
    table = datasets.load("ld5")
    first_row = table.loc[0, ["digit", "stimulus", "response", "rt"]]
    assert first_row.tolist() == [6, "above", "above", 0.542]
    assert table["response"].isna().tolist() == [False, True]
    served_path.unlink()
    assert datasets.load("ld5").equals(table)


def test_wrong_checksum_raises(served_path, monkeypatch):
    served_path.write_bytes(LD5_CONTENT + b"\n")
    with pytest.raises(InputError, match="SHA256"):
        datasets.load("ld5")
    monkeypatch.setenv("BAYES_RT_DATA", str(served_path.parent))
    with pytest.raises(InputError, match="differs from the published"):
        datasets.load("ld5")
