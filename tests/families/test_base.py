import doctest
import subprocess
import sys

import pytest

import bayes_rt as brt


@pytest.mark.slow
def test_family_docstring_examples_run():
    examples = doctest.DocTestParser().get_doctest(brt.Family.__doc__, {}, "Family", None, 0)
    result = doctest.DocTestRunner().run(examples)
    assert result.attempted > 0
    assert result.failed == 0


@pytest.mark.slow
def test_importing_families_loads_neither_pymc_nor_matplotlib():
    code = (
        "import sys; from bayes_rt.families import counter, ddm, prw, races, sdt; "
        "print(sorted({'pymc', 'pytensor', 'matplotlib'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
