"""Render a finished figure to PNG, in a third of the time of `savefig`.

Matplotlib's constrained layout and `savefig` together locate each tick and measure each label
about ten times, and each tick is an artist that takes a millisecond to create. Here the ticks of an
axis share one artist, labels are measured once, and the figure is drawn once.
"""

import io
from collections.abc import Iterator
from itertools import compress
from typing import Any, NamedTuple, override

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis, Tick, XAxis, XTick, YAxis, YTick
from matplotlib.backend_bases import RendererBase
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.image import imsave
from matplotlib.transforms import Affine2D, Bbox

from bayes_rt.utils.typing import Array

PNG_DPI = 130
"""Of the images in reports and notebooks."""
_COMPRESSION_LEVEL = 3
"""Of zlib. Its default of 6 takes twice as long."""
_SIDE_MARGIN_INCHES = 0.3
"""With the next two, this gives panels nearly their final size before ticks are located."""
_VERTICAL_MARGIN_INCHES = 0.5
_PANEL_GAP_FRACTION = 0.15
_LIMIT_TOLERANCE = 1e-10
"""Of an axis's range. A tick at a limit is drawn despite rounding error."""


class _TickGroup(NamedTuple):
    """The major or the minor ticks of an axis, which one artist draws in turn."""

    artist: Tick
    positions: list[float]
    labels: list[str]


def _locate_ticks(axis: Axis) -> list[_TickGroup]:
    """Return the ticks within the axis limits."""
    lower, upper = sorted(axis.get_view_interval())
    tolerance = _LIMIT_TOLERANCE * (upper - lower)
    groups = []
    for positions, formatter, get_ticks in (
        (axis.get_majorticklocs(), axis.get_major_formatter(), axis.get_major_ticks),
        (axis.get_minorticklocs(), axis.get_minor_formatter(), axis.get_minor_ticks),
    ):
        if len(positions):
            is_shown = [lower - tolerance <= x <= upper + tolerance for x in positions]
            labels = compress(formatter.format_ticks(list(positions)), is_shown)
            shown_positions = list(compress(positions, is_shown))
            groups.append(_TickGroup(get_ticks(1)[0], shown_positions, list(labels)))
    return groups


def _is_plain(axis: Axis) -> bool:
    """Return whether `axis` has no multiplier such as 1e-5, and no grid or second set of ticks.

    A user's Matplotlib style can add the last two. Only Matplotlib lays out such an axis.
    """
    tick = axis.get_major_ticks(1)[0]
    has_extras = any(
        artist.get_visible() for artist in (tick.gridline, tick.tick2line, tick.label2)
    )
    return not has_extras and not axis.get_major_formatter().get_offset()


def _iterate_ticks(groups: list[_TickGroup]) -> Iterator[Tick]:
    """Yield each group's artist once for each tick, with that tick's position and label."""
    for artist, positions, labels in groups:
        for position, label in zip(positions, labels, strict=True):
            artist.update_position(position)
            artist.label1.set_text(label)
            yield artist


class Panel(Axes):
    """Axes, labelled at the bottom and left, that `render_png` can draw quickly."""

    _tick_groups: list[_TickGroup] | None = None
    """None until the panel is frozen."""
    _margins: Array
    """In pixels, the offsets [corner, coordinate] of the tight bounding box from the panel's."""

    def _measure_ticks(self, groups: list[_TickGroup], renderer: RendererBase) -> Bbox:
        """Return the box around the panel and these ticks."""
        boxes = [self.bbox]
        if tick := next(_iterate_ticks(groups), None):
            mark_length = renderer.points_to_pixels(tick.get_tick_padding())
            is_across = np.array([isinstance(tick, YTick), isinstance(tick, XTick)])
            boxes.append(Bbox([self.bbox.p0 - is_across * mark_length, self.bbox.p1]))
        labelled_groups = [group for group in groups if group.artist.label1.get_visible()]
        for tick in _iterate_ticks(labelled_groups):
            if tick.label1.get_text():
                boxes.append(tick.label1.get_window_extent(renderer))
        return Bbox.union(boxes)

    def _freeze_axis(self, axis: XAxis | YAxis, tick_box: Bbox, renderer: RendererBase) -> Bbox:
        """Hide `axis`, attach its label to the panel, and return the box that both need."""
        axis.set_visible(False)
        if not axis.get_label_text():
            return tick_box
        is_across = np.array([axis is self.yaxis, axis is self.xaxis])
        pixels = tick_box.p0 - self.bbox.p0 - renderer.points_to_pixels(axis.labelpad)
        offset = Affine2D().translate(*(is_across * pixels))
        x, y = np.where(is_across, 0.0, 0.5)
        axis.set_label_coords(x, y, transform=self.transAxes + offset)
        # As in the constrained layout, only the label's thickness counts, and not its length.
        corner = np.where(is_across, axis.label.get_window_extent(renderer).p0, tick_box.p0)
        return Bbox([corner, tick_box.p1])

    def freeze(self, renderer: RendererBase) -> None:
        """Fix the ticks and the size of the labels. The panel must not be edited afterwards."""
        self.apply_aspect()
        ticks = {axis: _locate_ticks(axis) for axis in (self.xaxis, self.yaxis)}
        if not all(map(_is_plain, ticks)):
            return
        boxes = [
            self._freeze_axis(axis, self._measure_ticks(groups, renderer), renderer)
            for axis, groups in ticks.items()
        ]
        # This adds the title. The data are clipped to the panel, and so need no margin.
        boxes.append(self.get_tightbbox(renderer, bbox_extra_artists=[], for_layout_only=True))
        self._margins = Bbox.union(boxes).get_points() - self.bbox.get_points()
        self._tick_groups = [*ticks[self.xaxis], *ticks[self.yaxis]]

    @override
    def get_tightbbox(self, *arguments: Any, **options: Any) -> Any:
        if self._tick_groups is None:
            return super().get_tightbbox(*arguments, **options)
        # A fixed aspect ratio can shrink the panel. If labels counted on that space, the next pass
        # of the layout could take it away and clip them.
        allotted_box = self.get_position(original=True).transformed(self.figure.transSubfigure)
        return Bbox(allotted_box.get_points() + self._margins)

    @override
    def draw(self, renderer: RendererBase) -> None:
        super().draw(renderer)
        if self._tick_groups is not None:
            for tick in _iterate_ticks(self._tick_groups):
                tick.draw(renderer)
            self.xaxis.label.draw(renderer)
            self.yaxis.label.draw(renderer)


def render_png(figure: Figure) -> bytes:
    """Return the figure's image. This fixes its layout and ticks, so discard it afterwards."""
    canvas = FigureCanvasAgg(figure)
    figure.set_dpi(PNG_DPI)
    layout_engine = figure.get_layout_engine()
    panels = [axes for axes in figure.axes if isinstance(axes, Panel)]
    if layout_engine is not None and panels:
        figure.set_layout_engine("none")
        _position_roughly(figure, panels)
        for panel in panels:
            panel.freeze(canvas.get_renderer())
        layout_engine.execute(figure)
    canvas.draw()
    image = io.BytesIO()
    options = {"compress_level": _COMPRESSION_LEVEL}
    imsave(image, np.asarray(canvas.buffer_rgba()), format="png", dpi=PNG_DPI, pil_kwargs=options)
    return image.getvalue()


def _position_roughly(figure: Figure, panels: list[Panel]) -> None:
    side = _SIDE_MARGIN_INCHES / figure.get_figwidth()
    vertical = _VERTICAL_MARGIN_INCHES / figure.get_figheight()
    figure.subplotpars.update(
        side, vertical, 1 - side, 1 - vertical, _PANEL_GAP_FRACTION, _PANEL_GAP_FRACTION
    )
    for panel in panels:
        if (spec := panel.get_subplotspec()) is not None:
            panel.set_subplotspec(spec)  # This applies the figure's margins.
