"""The packet costs as one SVG picture: bars on a logarithmic scale that all sections share."""

from collections.abc import Iterable
from math import ceil, log10
from xml.etree.ElementTree import Element, SubElement, tostring

from floodwall_lab.bench.results import Figure, Section
from floodwall_lab.bench.tables import quantity

WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE = 920, 390, 440, 19
OURS, OTHERS, INK, GRID = "#1c7ed6", "#adb5bd", "#212529", "#e9ecef"
LEAST_DECADE = 1


def _draw(parent: Element, tag: str, text: str | None = None, **attributes: object) -> None:
    SubElement(
        parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()}
    ).text = text


def packet_costs(section: Section) -> list[Figure]:
    return [figure for figure in section.figures if figure.unit == "ns" and figure.spread is not None]


def chart(sections: Iterable[Section], caption: str) -> str:
    panels = [(section, costs) for section in sections if (costs := packet_costs(section))]
    decades = (
        ceil(log10(max((cost.value for _, costs in panels for cost in costs), default=100))) - LEAST_DECADE
    )

    def length(nanoseconds: float) -> float:
        return round(max((log10(nanoseconds) - LEAST_DECADE) / decades * BAR_WIDTH, 1), 1)

    height = LINE * (2 + sum(len(costs) + 4 for _, costs in panels))
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", role="img")
    svg.attrib |= {"font-family": "sans-serif", "font-size": "12", "fill": INK}
    _draw(svg, "title", "CPU time for one packet. Shorter is better.")
    _draw(svg, "rect", width=WIDTH, height=height, fill="white")
    y = 0
    for section, costs in panels:
        y += 2 * LINE
        _draw(svg, "text", section.title, x=16, y=y, font_size=15, font_weight="bold")
        bottom = y + LINE * len(costs) + 10
        for mark in (10**decade for decade in range(LEAST_DECADE, LEAST_DECADE + decades + 1)):
            x = LABEL_WIDTH + length(mark)
            _draw(svg, "line", x1=x, x2=x, y1=y + 6, y2=bottom, stroke=GRID)
            _draw(svg, "text", quantity(mark, "ns"), x=x, y=bottom + 13, text_anchor="middle", font_size=10)
        rows = list(dict.fromkeys(cost.row for cost in costs))
        for cost in sorted(costs, key=lambda cost: rows.index(cost.row)):
            y += LINE
            label = f"{cost.row}, {cost.column}"
            colour = OURS if "Floodwall" in label else OTHERS
            _draw(svg, "text", label, x=LABEL_WIDTH - 8, y=y + 3, text_anchor="end")
            _draw(svg, "rect", x=LABEL_WIDTH, y=y - 8, width=length(cost.value), height=14, rx=2, fill=colour)
            _draw(svg, "text", quantity(cost.value, "ns"), x=LABEL_WIDTH + length(cost.value) + 6, y=y + 3)
        y += 2 * LINE
    _draw(svg, "text", f"Logarithmic scale; shorter is better. {caption}", x=16, y=y + LINE, font_size=11)
    return tostring(svg, encoding="unicode") + "\n"
