"""One script and one page for each question. `python -m case_studies` rebuilds them."""
