"""Tables as the benchmark page has them. A script prints its own cells, and run.py writes them into the page."""

import itertools


def show(corner: str, rows: dict[str, dict[str, str]]) -> None:
    """`rows` has each row's cells, by column."""
    columns = list(dict.fromkeys(itertools.chain.from_iterable(rows.values())))
    lines = [[label, *(cells.get(column, "") for column in columns)] for label, cells in rows.items()]
    print(_line([corner, *columns]), "|---" * (len(columns) + 1) + "|", *map(_line, lines), "", sep="\n", flush=True)


def updated(section: str, printed: str) -> str:
    """The section, with each printed cell in place of the one that has its row and its column."""
    found = {
        (_plain(header[0]), _plain(row[0]), _plain(column)): cell
        for header, row in _rows(printed.splitlines())
        if row
        for column, cell in zip(header[1:], row[1:], strict=True)
        if cell
    }
    lines = section.split("\n")
    for place, (header, row) in enumerate(_rows(lines)):
        if row:
            cells = (found.get((_plain(header[0]), _plain(row[0]), _plain(column))) for column in header)
            lines[place] = _line([new or old for new, old in zip(cells, row, strict=True)])
    return "\n".join(lines)


def _rows(lines: list[str]):
    """For each line, the header of its table and its own cells. Both are None if it is no row of a table's body."""
    header, depth = None, 0
    for line in lines:
        depth = depth + 1 if line.startswith("|") else 0
        cells = [cell.strip() for cell in line.strip().split("|")[1:-1]]
        header = cells if depth == 1 else header
        yield (header, cells) if depth > 2 else (None, None)


def _plain(label: str) -> str:
    """A label may be bold, and may end in a remark in brackets."""
    return label.replace("**", "").split(" (")[0].casefold()


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
