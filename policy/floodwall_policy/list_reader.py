"""One reader for address lists, in the shapes that publishers, ipset and spreadsheets give them."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from . import limits
from .address_list import ListBase
from .addresses import Family, Span, parse_span
from .errors import InputError

_LONGEST_LINE = 4096
_TITLE_LINES = 20
_COMMENT_MARKS = ("#", ";", "//")

_IPV4 = r"\d+(?:\.\d+){3,}"
_IPV6 = r"(?=[\w:.]*::|(?:\w+:){6})[0-9a-f:][\w:.]*"
# Loose on purpose: what looks like an address and is none must be an error, not a line to skip.
_ADDRESS_LIKE = re.compile(rf"(?:{_IPV4}|\[?{_IPV6})[\w./:\]%*-]*", re.IGNORECASE)
_LABELLED_RANGE = re.compile(rf":\s*({_IPV4}-{_IPV4})$")
_WITH_PORT = re.compile(rf"({_IPV4}):\d+|\[(.+)\](?::\d+)?")
_PADDED = re.compile(r"(?<![\d.])(\d{3})\.(\d{3})\.(\d{3})\.(\d{3})(?![\d.])")
_CUT_SHORT = re.compile(r"(?!\d\d?\.\d\d?\.\d{4}$)\d{1,3}\.[\d.]+[\w./]*")
_DASH = re.compile(r"(?<=[\da-fA-F:])\s*[-\u2013]\s*(?=\d+\.\d+\.\d+\.|[\da-fA-F]*:[\da-fA-F]*:)")
_TRAILING_COMMENT = re.compile(r"\s(?:#|//).*|(?<=\d)#.*")
_OPEN_CELL = re.compile(r'(?:^|[,;\t])"')
_RANGE_START = re.compile(r"start|first|from|begin", re.IGNORECASE)
_PREFIX_LENGTH = re.compile(r"prefix|cidr|mask", re.IGNORECASE)
_RANGE_END = re.compile(r"end|last|stop|(?<![a-z])to(?![a-z])", re.IGNORECASE)


class ListError(InputError):
    """A list that cannot be read without guessing. The message names the line and the cause."""


class ReadList(NamedTuple):
    base: ListBase
    # Before merging.
    entries: int
    warnings: list[str]


def read_list_file(path: Path) -> ReadList:
    try:
        with path.open("rb") as file:
            return read_list(file.read(limits.LIST_FILE_BYTES + 1))
    except OSError as error:
        raise ListError(f"{path}: cannot be read: {error.strerror}") from None
    except ListError as error:
        raise ListError(f"{path}: {error}") from None


def read_list(data: bytes | str) -> ReadList:
    if len(data) > limits.LIST_FILE_BYTES:
        raise ListError(f"a list may be at most {limits.LIST_FILE_BYTES >> 20} MiB")
    text = data if isinstance(data, str) else data.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        raise ListError("it is not UTF-8 text: unpack it, or save it as text or CSV in UTF-8")
    if re.match(r"\s*<", text):
        raise ListError("it is a web page, not a list")
    rows = _Rows()
    found = _read_json(text, rows) if re.match(r'\s*(\{|\[\s*[]["{])', text) else rows.read(text)
    counts: Counter[Family] = Counter()
    base = ListBase.of(_counted(found, counts))
    if not counts:
        raise ListError("it holds no addresses")
    return ReadList(base, counts.total(), list(rows.warnings.values()))


def _counted(spans: Iterator[Span], counts: Counter[Family]) -> Iterator[Span]:
    for span in spans:
        counts[span.family] += 1
        if counts[span.family] > limits.LIST_ENTRIES:
            raise ListError(f"a list may hold at most {limits.LIST_ENTRIES:,} IPv{span.family} entries")
        yield span


def _parse(text: str) -> Span:
    if with_port := _WITH_PORT.fullmatch(text):
        text = with_port[1] or with_port[2]
    text = _PADDED.sub(lambda found: ".".join(str(int(part)) for part in found.groups()), text)
    address, _, mask = text.partition("/")
    if "." in mask and (prefix := _prefix_of(parse_span(mask))):
        text = f"{address}/{prefix}"
    return parse_span(text)


def _prefix_of(netmask: Span) -> int | None:
    host_bits = netmask.first ^ 0xFFFFFFFF
    is_netmask = netmask.family == 4 and host_bits < 1 << 24 and host_bits & (host_bits + 1) == 0
    return 32 - host_bits.bit_length() if is_netmask else None


class _Rows:
    """Finds the entry in each row. What it has seen of the file settles what one row alone cannot."""

    def __init__(self) -> None:
        self.header: list[str] = []
        self.titles = 0
        # The number of cells in the first row with an address, and which of them held it.
        self.shape: tuple[int, int] | None = None
        self.ipset: str | None = None
        self.warnings: dict[str, str] = {}

    def read(self, text: str) -> Iterator[Span]:
        lines = enumerate(io.StringIO(text, newline=None), 1)
        for number, raw in lines:
            line = raw.strip().lstrip("\ufeff")
            if not line:
                continue
            try:
                span = parse_span(line)
            except ValueError:
                try:
                    yield from self._read_line(_whole_row(line, lines))
                except (ValueError, csv.Error) as error:
                    raise ListError(f"line {number}: {error}") from None
            else:
                self.shape = self.shape or (1, 0)
                yield span

    def _read_line(self, line: str) -> list[Span]:
        if len(line) > _LONGEST_LINE and re.search(r"[^\da-fA-F.:/,;\s-]", line):
            raise ValueError(f"a line with anything but addresses may have {_LONGEST_LINE} characters")
        # A row of a spreadsheet whose first cell is empty starts with a semicolon too.
        if line.startswith(_COMMENT_MARKS) and not (line[0] == ";" and self._is_semicolon_row(line)):
            return []
        if labelled := _LABELLED_RANGE.search(line):
            return self._found([labelled[1]], 0)
        line = _DASH.sub("-", line)
        if line.startswith(("create ", "add ", "flush ")):
            return self._read_ipset(line.split())
        cells = _split(line)
        column = _address_column(cells)
        if column is not None:
            return self._found(cells, column)
        if not any(cells) or cells == self.header or cells[0].startswith(_COMMENT_MARKS):
            return []
        if self.shape and len(cells) == self.shape[0] and not cells[self.shape[1]]:
            return []
        self.titles += 1
        if self.shape or self.titles > _TITLE_LINES or _CUT_SHORT.fullmatch(cells[0]):
            raise ValueError(f"{line[:60]!r} is not an address: mend it, or put # before it")
        self.header = cells
        return []

    def _is_semicolon_row(self, line: str) -> bool:
        columns = self.shape[0] if self.shape else len(self.header)
        return line.count(";") + 1 == columns and not line.startswith("; ")

    def _read_ipset(self, words: list[str]) -> list[Span]:
        if words[0] != "add" or len(words) < 3:
            return []
        if self.ipset not in (None, words[1]):
            raise ValueError(
                f"it holds two sets, {self.ipset} and {words[1]}: which one is meant? Save it alone"
            )
        if "nomatch" in words[3:] or "," in words[2]:
            raise ValueError("only plain addresses and networks are read from an ipset, not ports or nomatch")
        self.ipset = words[1]
        return self._found([words[2]], 0)

    def _found(self, cells: list[str], column: int) -> list[Span]:
        self.shape = self.shape or (len(cells), column)
        if len(cells) == self.shape[0] and column > self.shape[1] and cells[self.shape[1]]:
            raise ValueError(f"{cells[self.shape[1]][:60]!r} is not an address")
        return self.entries(cells, column, self.header if len(self.header) >= len(cells) else [])

    def entries(self, cells: list[str], column: int, names: list[str]) -> list[Span]:
        """The entry that starts in this column. A second address may be its end, its netmask or another."""
        first = _parse(cells[column])
        others = [i for i in range(column + 1, len(cells)) if _ADDRESS_LIKE.fullmatch(cells[i])]
        if names and first.first == first.last and (named := _by_names(cells, [column, *others], names)):
            return [named]
        if not others:
            return [first]
        second = _parse(cells[others[0]])
        if second.family == first.family and first.first == first.last and others == [column + 1]:
            if prefix := _prefix_of(second):
                return [_parse(f"{cells[column]}/{prefix}")]
            if not names and first.first < second.first:
                if first.first & 0xFF == 0 and second.first & 0xFF == 0xFF:
                    return [Span(first.family, first.first, second.last)]
                if len(cells) == 2 and self.shape != (1, 0):
                    self.warnings["pairs"] = "two addresses on a line were read as two: write a range as a-b"
        if not names and len(others) == sum(map(bool, cells)) - 1:
            return [first, *(_parse(cells[i]) for i in others)]
        if second.family != first.family:
            return [first, second]
        read = repr(names[column]) if names else f"column {column + 1}"
        self.warnings["columns"] = f"rows hold several addresses, and only {read} was read"
        return [first]


def _address_column(cells: list[str]) -> int | None:
    return next((index for index, cell in enumerate(cells) if _ADDRESS_LIKE.fullmatch(cell)), None)


def _by_names(cells: list[str], address_columns: list[int], names: list[str]) -> Span | None:
    """The range or network that a row spreads over two columns, in whatever order."""

    def cell_under(name: re.Pattern[str], columns: Iterable[int]) -> str | None:
        return next((cells[column] for column in columns if name.search(names[column])), None)

    start, end = cell_under(_RANGE_START, address_columns), cell_under(_RANGE_END, address_columns)
    if start and end:
        return _parse(f"{start}-{end}")
    prefix = cell_under(_PREFIX_LENGTH, (i for i, cell in enumerate(cells) if cell.lstrip("/").isdecimal()))
    return _parse(f"{cells[address_columns[0]]}/{prefix.lstrip('/')}") if prefix else None


def _whole_row(line: str, following: Iterator[tuple[int, str]]) -> str:
    """A spreadsheet's quoted cell may hold line breaks."""
    while line.count('"') % 2 and not line.startswith("#") and _OPEN_CELL.search(line):
        _, more = next(following, (0, None))
        if more is None or len(line) > _LONGEST_LINE:
            raise ValueError("a quoted cell starts here and never ends")
        line = f"{line} {more.strip()}"
    return line


def _split(line: str) -> list[str]:
    """The cells of a row. An address inside a sentence is no cell, so an error page lists nobody."""
    if '"' not in line:
        line = _TRAILING_COMMENT.sub("", line)
    for delimiter in "\t;,|":
        if delimiter in re.sub(r'"[^"]*"', "", line):
            cells = [
                cell.strip() for cell in next(csv.reader([line], delimiter=delimiter, skipinitialspace=True))
            ]
            if _address_column(cells) is not None or not _ADDRESS_LIKE.search(line):
                return cells
    words = [word.strip("\"',;") for word in line.split()]
    for index, word in enumerate(words):
        if _ADDRESS_LIKE.fullmatch(word):
            # It may follow numbers and dates, or end a directive such as `deny ADDRESS;`.
            after_numbers = all(re.search(r"\d", before) for before in words[:index])
            return words if after_numbers or len(words) == 2 else [line]
    return [line.strip('"')]


def _read_json(text: str, rows: _Rows) -> Iterator[Span]:
    """One JSON value, or one on each line."""
    decoder, gap, position = json.JSONDecoder(), re.compile(r"\s*"), 0
    while (position := gap.match(text, position).end()) < len(text):  # type: ignore[union-attr]
        try:
            value, end = decoder.raw_decode(text, position)
            yield from _walk(value, rows)
        except json.JSONDecodeError as error:
            raise ListError(f"line {error.lineno}: the JSON is damaged or cut short: {error.msg}") from None
        except (ValueError, RecursionError) as error:
            cause = "the JSON is nested too deeply" if isinstance(error, RecursionError) else error
            line = text.count("\n", 0, position) + 1
            raise ListError(f"in the JSON from line {line}: {cause}") from None
        position = end


def _walk(value: object, rows: _Rows) -> Iterator[Span]:
    if isinstance(value, str) and _ADDRESS_LIKE.fullmatch(text := _DASH.sub("-", value.strip())):
        yield _parse(text)
    elif isinstance(value, list):
        for item in value:
            yield from _walk(item, rows)
    elif isinstance(value, dict):
        texts = {key: str(item).strip() for key, item in value.items() if isinstance(item, str | int)}
        cells = list(texts.values())
        if (column := _address_column(cells)) is not None:
            yield from rows.entries(cells, column, list(texts))
        for key, item in value.items():
            yield from _walk(key, rows)
            if key not in texts:
                yield from _walk(item, rows)
