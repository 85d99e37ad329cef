"""Read the data back from Matplotlib artists, and compare them with a table's columns."""

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import same_color


def assert_same_rows(actual, *expected_columns):
    """Assert that `actual` has the rows of these columns in any order, ignoring rows with NaN."""

    def sort_finite_rows(rows):
        rows = np.asarray(rows, float)
        rows = rows[np.isfinite(rows).all(axis=1)]
        return rows[np.lexsort(rows.round(9).T)]

    expected = sort_finite_rows(np.column_stack(expected_columns))
    assert len(expected) > 0
    np.testing.assert_allclose(sort_finite_rows(actual), expected, atol=1e-12)


def get_panels(figure):
    """Return the panels by title. Colour bars have none."""
    return {panel.get_title(): panel for panel in figure.axes if panel.get_title()}


def get_legend_colours(figure):
    (legend,) = figure.legends
    entries = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): handle.get_color() for text, handle in entries}


def get_tick_positions(axis):
    return {label.get_text(): index for index, label in enumerate(axis.get_ticklabels())}


def get_points(panel, marker, colour):
    """Return the rows (x, y) of all lines with this marker and colour."""
    return np.vstack(
        [
            line.get_xydata()
            for line in panel.lines
            if line.get_marker() == marker and same_color(line.get_color(), colour)
        ]
    )


def _get_segments(panel, colour):
    """Return the rows (x0, y0, x1, y1) of the bars of this colour."""
    return np.array(
        [
            segment.ravel()
            for collection in panel.collections
            if isinstance(collection, LineCollection)
            and same_color(collection.get_color()[0, :3], colour)
            for segment in collection.get_segments()
            if segment.shape == (2, 2)
        ]
    )


def get_vertical_bars(panel, colour):
    """Return the rows (x, lower, upper) of the bars that have a nonzero height."""
    segments = _get_segments(panel, colour)
    return segments[segments[:, 1] != segments[:, 3]][:, [0, 1, 3]]


def get_horizontal_bars(panel, colour):
    """Return the rows (y, lower, upper) of the bars that have a nonzero width."""
    segments = _get_segments(panel, colour)
    return segments[segments[:, 0] != segments[:, 2]][:, [1, 0, 2]]


def get_band(panel, colour):
    """Return the rows (x, lower, upper) of the filled bands of this colour."""
    x, y = np.vstack(
        [
            path.vertices
            for collection in panel.collections
            if isinstance(collection, PolyCollection)
            and same_color(collection.get_facecolor()[0, :3], colour)
            for path in collection.get_paths()
        ]
    ).T
    return np.array([(value, y[x == value].min(), y[x == value].max()) for value in np.unique(x)])


def get_matrix(panel):
    (image,) = panel.images
    return image.get_array().filled(np.nan)
