"""The self-contained HTML report of one fit or of a comparison."""
