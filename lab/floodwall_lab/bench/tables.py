"""A section's figures for the terminal."""

from rich import box
from rich.console import Console
from rich.table import Column, Table

from floodwall_lab.bench.results import Section


def quantity(value: float, unit: str) -> str:
    """Three significant digits, or all of a whole number's."""
    digits = 0 if abs(value) >= 100 or value == int(value) else 1 if abs(value) >= 10 else 2
    return f"{value:,.{digits}f}{'' if unit in ('x', '%') else ' '}{unit}".strip()


def print_section(console: Console, section: Section) -> None:
    columns = list(dict.fromkeys(figure.column for figure in section.figures))
    cells = {
        (figure.row, figure.column): quantity(figure.value, figure.unit)
        + ("" if figure.spread is None else f" [dim]±{figure.spread / 2:.0%}[/]")
        for figure in section.figures
    }
    table = Table(
        "", *(Column(title, justify="right", no_wrap=True) for title in columns), box=box.SIMPLE_HEAD
    )
    for row in dict.fromkeys(figure.row for figure in section.figures):
        table.add_row(row, *(cells.get((row, column), "") for column in columns))
    console.print(f"\n[bold]{section.title}[/]")
    console.print(table)
    for note in section.notes:
        console.print(f"  {note}", markup=False)
    for target in section.targets:
        verdict = "[green]met   [/]" if target.met else "[bold red]MISSED[/]"
        wanted = f"{target.bound} {quantity(target.limit, target.unit)}"
        console.print(f"  {verdict} {target.case}: {quantity(target.measured, target.unit)} ({wanted})")
