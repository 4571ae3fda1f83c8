"""A study's plots."""

import io
import textwrap
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import matplotlib as mpl
import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, MaxNLocator

from ribs_qdhf.experiments.option_text import as_text, shown
from ribs_qdhf.experiments.scoring import score_title
from ribs_qdhf.experiments.study.blocks import Block
from ribs_qdhf.experiments.study.statistics import mean_and_interval

# Labels are plain text, and publishers refuse the default Type 3 fonts.
STYLE: Any = {
    "text.parse_math": False,
    "pdf.fonttype": 42,
    "axes.spines.top": False,
    "axes.spines.right": False,
}
_PALETTE = [mpl.colormaps["tab20"](number) for number in (*range(0, 20, 2), *range(1, 20, 2))]


def as_files(name: str, figure: Figure) -> dict[str, bytes]:
    """The figure as PNG and PDF."""
    with mpl.rc_context(STYLE):
        # With an engine, each file would be laid out anew and drawn twice.
        if engine := figure.get_layout_engine():
            engine.execute(figure)
            figure.set_layout_engine(None)
        figure.savefig(png := io.BytesIO(), format="png", dpi=100, pil_kwargs={"compress_level": 3})
        figure.savefig(pdf := io.BytesIO(), format="pdf", metadata={"CreationDate": None})
    return {f"{name}.png": png.getvalue(), f"{name}.pdf": pdf.getvalue()}


def _line(number: int) -> dict[str, Any]:
    return {"color": _PALETTE[number % 20], "linestyle": ("-", "--", ":")[number // 20 % 3]}


def _short(text: str, width: int = 40) -> str:
    return textwrap.fill(text, width, max_lines=2, placeholder="…", break_on_hyphens=False)


def block_figure(block: Block, scores: Sequence[str], methods: Sequence[str]) -> Figure:
    """Final scores as bars with a dot for each seed, beside their means over time.

    Args:
        methods: Those of the whole study, so that each has one colour.
    """
    labels = [_short(cell.row.name) for cell in block.cells]
    height = min(30, max(2.8, len(labels) * (0.36 if "\n" in "".join(labels) else 0.24)))
    figure = Figure(figsize=(10, len(scores) * height), layout="constrained")
    fewest, *_, most = sorted(2 * [len(cell.runs) for cell in block.cells])
    seeds = f"{fewest} to " * (fewest < most) + f"{most} seed" + "s" * (most > 1)
    figure.suptitle(f"{_short(block.heading, 90)}\nMeans of {seeds}" + ", with 95% intervals" * (most > 1))
    for score, (bars, curves) in zip(scores, figure.subplots(len(scores), 2, squeeze=False), strict=True):
        styles = [_line(methods.index(cell.row.name)) for cell in block.cells]
        finals = [cell.scores[score] for cell in block.cells]
        means, halves = np.transpose([mean_and_interval(values) for values in finals])
        places = -np.arange(len(finals))
        bars.barh(places, means, xerr=np.nan_to_num(halves), color=[style["color"] for style in styles])
        dots = np.concatenate(finals), places.repeat(list(map(len, finals))) - 0.2
        bars.plot(*dots, ".", color="black", markersize=3, alpha=0.5)
        bars.set_yticks(places, labels)
        bars.set(xlabel=score_title(score))
        for cell, style in zip(block.cells, styles, strict=True):
            at, values = cell.curves(score)
            mean, half = mean_and_interval(values)
            curves.plot(at, mean, **style)
            curves.fill_between(at, mean - half, mean + half, alpha=0.15, linewidth=0, color=style["color"])
        curves.set(xlabel="evaluations", ylabel=score_title(score), xlim=(0, block.evaluations))
        curves.xaxis.set(
            major_locator=MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]), major_formatter=EngFormatter(sep="")
        )
    return figure


def sweep_figure(name: str, blocks: Sequence[Block], scores: Sequence[str], methods: Sequence[str]) -> Figure:
    """The final scores against a swept value, in which alone the blocks differ."""
    lines: dict[str, dict[Any, Any]] = defaultdict(dict)
    values: dict[str, Any] = {}
    for block in blocks:
        for cell in block.cells:
            others = block.conditions | cell.row.swept
            value = as_text(others[name], name) if name in others else None
            if value is not None:
                values[value] = others[name]
            swept = {other: given for other, given in cell.row.swept.items() if other != name}
            lines[", ".join([cell.row.method, *shown(swept)])][value] = cell
    if all(type(value) in (int, float) for value in values.values()):
        values = dict(sorted(values.items(), key=lambda item: item[1]))
    # Evenly spaced, as sweeps are often over powers or over names.
    places = {value: place for place, value in enumerate(values)}
    level = {label: cells[None] for label, cells in lines.items() if list(cells) == [None]}
    sloping = [label for label in lines if label not in level]
    legend_rows = min(60, -(-len(lines) // 3))
    figure = Figure(figsize=(5 * max(2, len(scores)), 3.6 + 0.25 * legend_rows), layout="constrained")
    figure.suptitle(f"{_short(blocks[0].title_without(name), 90)}: means, with 95% intervals")
    for score, ax in zip(scores, figure.subplots(1, len(scores), squeeze=False)[0], strict=True):
        handles = []
        for label, cells in lines.items():
            style = _line(methods.index(next(iter(cells.values())).row.name))
            if label in level:  # The method ignores the value.
                mean, half = mean_and_interval(level[label].scores[score])
                handles.append(ax.axhline(mean, color=style["color"], linestyle="--"))
                if np.isfinite(half):
                    ax.axhspan(mean - half, mean + half, alpha=0.1, linewidth=0, color=style["color"])
                continue
            present = [value for value in places if value in cells]
            means, halves = np.transpose([mean_and_interval(cells[value].scores[score]) for value in present])
            # Side by side, so that no interval hides another, and with markers that survive grey print.
            number = sloping.index(label)
            at = [places[value] + 0.1 * ((number + 0.5) / len(sloping) - 0.5) for value in present]
            marker = "os^Dv"[number % 5]
            handles.append(ax.errorbar(at, means, np.nan_to_num(halves), marker=marker, capsize=3, **style))
        crowded = sum(len(value) + 2 for value in places) > 45
        ax.set_xticks(range(len(places)), [_short(value, 20) for value in places], rotation=90 * crowded)
        ax.set(xlabel=name, ylabel=score_title(score))
    # Unlike the constructor, this shows a label that starts with an underscore.
    legend = figure.legend(handles, ["-"] * len(lines), loc="outside lower center", ncols=3, frameon=False)
    for text, label in zip(legend.get_texts(), lines, strict=True):
        text.set_text(_short(label))
    return figure
