from pkgutil import resolve_name

import pytest

from tests.benchmarks.__main__ import PARTS, main


def test_every_part_names_an_importable_function():
    for function_name, _ in PARTS.values():
        assert callable(resolve_name(f"tests.benchmarks.{function_name}"))


def test_emc2_is_skipped_without_rscript(tmp_path, capsys):
    main(["emc2", "--rscript", str(tmp_path / "Rscript")])
    assert "is not an executable" in capsys.readouterr().out


def test_emc2_is_skipped_if_r_lacks_the_package(tmp_path, capsys):
    rscript = tmp_path / "Rscript"
    rscript.write_text("#!/bin/sh\necho 'there is no package called EMC2' >&2\nexit 1\n")
    rscript.chmod(0o755)
    main(["emc2", "--rscript", str(rscript)])
    assert "cannot load EMC2: there is no package" in capsys.readouterr().out


def test_baseline_must_contain_the_package(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["workloads", "--baseline", str(tmp_path)])
    assert "does not contain the package bayes_rt" in capsys.readouterr().err
