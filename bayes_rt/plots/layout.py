"""Figure layout and styles that all plots share. Matplotlib's global state is never changed."""

import io
import math
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any

import matplotlib.figure
import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.image import AxesImage
from matplotlib.lines import Line2D
from matplotlib.typing import ColorType
from numpy.typing import ArrayLike

from bayes_rt.plots.rendering import PNG_DPI, Panel
from bayes_rt.utils.typing import Array
from bayes_rt.utils.validation import validate_limit

type Levels = tuple[Hashable, ...]
"""One value for each of several columns."""
type Style = dict[str, Any]
"""Keyword arguments for a Matplotlib artist."""

_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#555555")
"""After Okabe and Ito's palette, which is distinguishable with colour vision deficiency."""
PRIMARY_COLOUR = _COLOURS[0]
_DATA_MARKER_STYLE: Style = {
    "linestyle": "",
    "marker": "o",
    "markersize": 3.5,
    "markeredgecolor": "black",
    "markeredgewidth": 0.4,
}
_MAX_PANELS = 400
"""Bounds the time and memory of rendering one figure."""
_MIN_GRID_WIDTH_INCHES = 5.6
"""Leaves room for the legend below a single panel."""
_LEGEND_COLUMN_INCHES = 1.9
"""The width allowed for one legend entry."""
_MAX_TITLE_CHARACTERS = 35
"""The width of a panel. A longer title gets one line per condition."""
_MAX_TICK_CHARACTERS = 28
"""Tick labels with a greater total length are rotated so that they do not overlap."""
_MIN_ANNOTATED_CELL_INCHES = 0.3
"""A smaller heat map cell has no room for its value."""
_DARK_CELL_FRACTION = 0.6
"""Beyond this fraction of a heat map's colour limit, the cell is dark and its text is white."""


class Figure(matplotlib.figure.Figure):
    """A Matplotlib figure that a notebook displays without pyplot."""

    def show(self, warn: bool = True) -> None:
        """Open the figure in a window.

        Parameters
        ----------
        warn : bool
            Ignored. It is accepted for compatibility with Matplotlib.
        """
        from matplotlib import pyplot

        pyplot.figure(self)
        pyplot.show()

    def _repr_png_(self) -> bytes:
        image = io.BytesIO()
        self.savefig(image, format="png", dpi=PNG_DPI)
        return image.getvalue()


def escape_label(label: object) -> str:
    """Convert a label to text, escaping dollar signs so that it is not parsed as mathtext."""
    return str(label).replace("$", r"\$")


def get_colours(count: int) -> Sequence[ColorType]:
    """Return at least `count` distinct colours."""
    if count <= len(_COLOURS):
        return _COLOURS
    return list(colormaps["turbo"](np.linspace(0.05, 0.95, count)))


def assign_colours[Key](keys: Sequence[Key]) -> dict[Key, ColorType]:
    """Map each key to a distinct colour."""
    return dict(zip(keys, get_colours(len(keys)), strict=False))


def format_title(columns: Sequence[str], levels: Levels, is_single_line: bool = False) -> str:
    """Format conditions as "column = level", on separate lines if they are too wide for a panel."""
    parts = [f"{column} = {level}" for column, level in zip(columns, levels, strict=True)]
    is_short = sum(map(len, parts)) <= _MAX_TITLE_CHARACTERS
    separator = ", " if is_short or is_single_line else "\n"
    return escape_label(separator.join(parts))


def split_table(
    table: pd.DataFrame, columns: Sequence[str]
) -> Iterator[tuple[Levels, pd.DataFrame]]:
    """Group rows by `columns` in order of appearance. Without columns there is one group."""
    if not columns:
        return iter([((), table)])
    return iter(table.groupby(list(columns), sort=False, observed=True, dropna=False))


def list_levels(table: pd.DataFrame, columns: Sequence[str]) -> list[Levels]:
    """Return the keys of `split_table`."""
    return [levels for levels, _ in split_table(table, columns)]


def list_facet_columns(table: pd.DataFrame, columns: Sequence[str] = ()) -> list[str]:
    """Return `columns`, preceded by "subject" if the table reports subjects separately."""
    if "subject" in table:
        return list(dict.fromkeys(["subject", *columns]))
    return list(columns)


def _choose_column_count(panel_count: int) -> int:
    if panel_count <= 4:
        return panel_count
    if panel_count in (5, 6, 9):
        return 3
    return 4 if panel_count <= 20 else 6


def create_grid(
    panel_count: int,
    x_label: str,
    y_label: str,
    share: bool = True,
    size: tuple[float, float] = (3.3, 2.9),
    columns: int | None = None,
    share_y: bool = True,
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of empty panels.

    Parameters
    ----------
    panel_count : int
        The number of panels.
    x_label, y_label : str
        The axis labels, shown on the outer panels.
    share : bool
        Whether the panels share their axis limits.
    size : tuple of float
        The width and height of one panel, in inches.
    columns : int, optional
        The number of grid columns. The default depends on `panel_count`.
    share_y : bool
        If False, `share` applies only to the x axis.
    """
    validate_limit(
        _MAX_PANELS, panel_count, "panels", "Choose fewer columns with `by`, or one subject."
    )
    column_count = columns or _choose_column_count(panel_count)
    row_count = math.ceil(panel_count / column_count)
    panel_width, panel_height = size
    # The added inches are for the axis labels and the legend.
    width = max(panel_width * column_count, _MIN_GRID_WIDTH_INCHES) + 0.4
    height = panel_height * row_count + 1.1
    figure = Figure(figsize=(width, height), dpi=150, layout="constrained")
    axes = figure.subplots(
        row_count,
        column_count,
        sharex=share,
        sharey=share and share_y,
        squeeze=False,
        subplot_kw={"axes_class": Panel},
    ).ravel()
    for unused_panel in axes[panel_count:]:
        unused_panel.remove()
    panels = list(axes[:panel_count])
    for index, panel in enumerate(panels):
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
        if index + column_count >= panel_count:  # No panel is below this one.
            panel.set_xlabel(escape_label(x_label), fontsize=9)
            panel.tick_params(labelbottom=True)
        if index % column_count == 0:
            panel.set_ylabel(escape_label(y_label), fontsize=9)
    return figure, panels


def create_facets(
    table: pd.DataFrame, columns: Sequence[str], x_label: str, y_label: str, share_y: bool = True
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create one titled panel for each combination of `columns`, paired with its rows."""
    groups = list(split_table(table, columns))
    figure, panels = create_grid(len(groups), x_label, y_label, share_y=share_y)
    facets = []
    for panel, (levels, rows) in zip(panels, groups, strict=True):
        panel.set_title(format_title(columns, levels), fontsize=9)
        facets.append((panel, rows))
    return figure, facets


def draw_data(panel: Axes, x: ArrayLike, y: ArrayLike, colour: ColorType) -> None:
    """Draw observed values as outlined points, above the model's predictions."""
    panel.plot(np.asarray(x), np.asarray(y), color=colour, zorder=3, **_DATA_MARKER_STYLE)


def set_tick_labels(panel: Axes, labels: Iterable[object]) -> None:
    """Make the x axis categorical, with `labels` at positions 0, 1, 2 and so on."""
    texts = [escape_label(label) for label in labels]
    if sum(map(len, texts)) > _MAX_TICK_CHARACTERS:
        panel.set_xticks(range(len(texts)), texts, rotation=40, ha="right")
    else:
        panel.set_xticks(range(len(texts)), texts)
    panel.set_xlim(-0.4, len(texts) - 0.6)


def add_legend(
    figure: Figure,
    colours: Mapping[str, ColorType],
    predictive: bool = True,
    data_label: str = "data",
    model_label: str = "model, 95% predictive interval",
) -> Figure:
    """Add a legend below the panels, and return the figure.

    It has an entry for each of `colours`. With `predictive`, it also explains that points are the
    data and lines are the model.
    """
    handles = {name: Line2D([], [], color=colour, linewidth=4) for name, colour in colours.items()}
    if predictive:
        handles[data_label] = Line2D([], [], color="grey", **_DATA_MARKER_STYLE)
        handles[model_label] = Line2D([], [], color="grey", linewidth=1)
    max_column_count = int(figure.get_figwidth() / _LEGEND_COLUMN_INCHES)
    figure.legend(
        handles.values(),
        handles.keys(),
        loc="outside lower center",
        ncols=max(2, min(len(handles), max_column_count)),
        frameon=False,
        fontsize=8,
    )
    return figure


def draw_heat_map(
    panel: Axes, values: Array, colormap: str, limits: tuple[float, float], annotate: bool
) -> AxesImage:
    """Draw `values` [row, column] as colours between `limits`, and as numbers if `annotate`."""
    lower_limit, upper_limit = limits
    image = panel.imshow(values, cmap=colormap, vmin=lower_limit, vmax=upper_limit, aspect="auto")
    if annotate:
        for row, column in np.argwhere(np.isfinite(values)):
            value = values[row, column]
            colour = "white" if abs(value) > _DARK_CELL_FRACTION * upper_limit else "black"
            text = f"{value:.2f}"
            panel.text(column, row, text, color=colour, size=6.5, ha="center", va="center")
    return image


def create_heat_map(
    values: Array,
    row_labels: Sequence[object],
    column_labels: Sequence[object],
    colormap: str,
    limits: tuple[float, float],
) -> tuple[Figure, Axes]:
    """Create a figure with one heat map of square cells, sized for its labels."""
    # In inches: the matrix is 5 high, unless that would make its cells tiny or huge.
    cell_size = float(np.clip(5 / len(row_labels), 0.12, 0.7))
    label_width = 0.055 * max(len(str(label)) for label in row_labels)
    width = cell_size * len(column_labels) + label_width + 1.2
    height = cell_size * len(row_labels) + 0.7 * label_width  # Column labels are at 45 degrees.
    figure, (panel,) = create_grid(1, "", "", size=(width, height))
    annotate = cell_size > _MIN_ANNOTATED_CELL_INCHES
    image = draw_heat_map(panel, values, colormap, limits, annotate)
    panel.set_aspect("equal")
    figure.colorbar(image, shrink=0.6).ax.tick_params(labelsize=8)
    row_texts = [escape_label(label) for label in row_labels]
    column_texts = [escape_label(label) for label in column_labels]
    panel.set_yticks(range(len(row_texts)), row_texts, fontsize=7)
    panel.set_xticks(range(len(column_texts)), column_texts, fontsize=7, rotation=45, ha="right")
    return figure, panel
