"""Turns a screen that tmux captured, with its colours, into an SVG picture.

Every run of text is pinned to its cells. Lines, blocks and Braille dots are drawn as shapes, so that borders and graphs
join up whatever fonts the reader has.
"""

import dataclasses
import html
import itertools
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator

WIDTH, HEIGHT, MARGIN = 9, 18, 14  # Of a cell, and around the screen.
INK, PAPER = "#d4d9e1", "#12161d"
NAMED = [
    *("#12161d", "#e5696f", "#6cc47f", "#e0b95a", "#62a0ea", "#c58ae0", "#55bfcb", "#c3c9d3"),
    *("#6e7785", "#ff8c90", "#8fe0a0", "#f5d580", "#8bbcf7", "#dcaaf2", "#80dbe5", "#ffffff"),
]

# Which of left, right, up and down a line leaves its cell by.
LINES = {"─": "lr", "│": "ud", "├": "rud", "┤": "lud", "┬": "lrd", "┴": "lru", "┼": "lrud"}
LINES |= dict(zip("┌┐└┘╭╮╰╯", ["rd", "ld", "ru", "lu"] * 2, strict=True))
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]  # By bit: column and row.


@dataclasses.dataclass(frozen=True)
class Style:
    ink: str = INK
    paper: str = PAPER
    bold: bool = False
    dim: bool = False
    underlined: bool = False
    reverse: bool = False

    def shown(self) -> tuple[str, str]:
        """The ink and the paper."""
        ink, paper = (self.paper, self.ink) if self.reverse else (self.ink, self.paper)
        if self.dim:
            pairs = zip(bytes.fromhex(ink[1:]), bytes.fromhex(paper[1:]), strict=True)
            ink = "#" + bytes((3 * front + 2 * back) // 5 for front, back in pairs).hex()
        return ink, paper


def indexed_colour(index: int) -> str:
    if index < 16:
        return NAMED[index]
    if index >= 232:
        return "#" + bytes([8 + 10 * (index - 232)] * 3).hex()
    steps = [(index - 16) // size % 6 for size in (36, 6, 1)]
    return "#" + bytes(55 + 40 * step if step else 0 for step in steps).hex()


def restyled(style: Style, parameters: str) -> Style:
    """After one SGR sequence."""
    codes = (int(code.partition(":")[0] or 0) for code in parameters.split(";"))
    for code in codes:
        colour = None
        if code in (38, 48):
            colour = indexed_colour(next(codes)) if next(codes) == 5 else "#" + bytes(itertools.islice(codes, 3)).hex()
        elif code // 10 in (3, 4, 9, 10) and code % 10 < 8:
            colour = NAMED[code % 10 + (8 if code >= 90 else 0)]
        if code == 0:
            style = Style()
        elif code // 10 in (3, 9):
            style = dataclasses.replace(style, ink=colour or INK)
        elif code // 10 in (4, 10):
            style = dataclasses.replace(style, paper=colour or PAPER)
        else:
            style = dataclasses.replace(
                style,
                bold=code == 1 or (style.bold and code != 22),
                dim=code == 2 or (style.dim and code != 22),
                underlined=code == 4 or (style.underlined and code != 24),
                reverse=code == 7 or (style.reverse and code != 27),
            )
    return style


@dataclasses.dataclass(frozen=True)
class Cell:
    x: int
    y: int
    width: int
    letter: str
    style: Style


def cells_of(screen: str) -> Iterator[Cell]:
    style = Style()
    for row, line in enumerate(screen.split("\n")):
        x = 0
        for parameters, letter in re.findall(r"\x1b\[([\d;:]*)m|(.)", line):
            if not letter:
                style = restyled(style, parameters)
            elif unicodedata.category(letter) not in ("Cc", "Cf", "Mn"):
                width = WIDTH * (2 if unicodedata.east_asian_width(letter) in "WF" else 1)
                yield Cell(x, row * HEIGHT, width, letter, style)
                x += width


def boxes_of(letter: str) -> list[tuple[float, float, float, float]]:
    """The x, y, width and height of what draws `letter` in its cell. Empty for one that is left to the font."""
    code = ord(letter)
    if letter in LINES:
        x, y = WIDTH // 2, HEIGHT // 2
        arms = {"l": (0, y, x + 1, 1), "r": (x, y, WIDTH - x, 1), "u": (x, 0, 1, y + 1), "d": (x, y, 1, HEIGHT - y)}
        whole = {"lr": (0, y, WIDTH, 1), "ud": (x, 0, 1, HEIGHT)}
        return [whole[LINES[letter]]] if LINES[letter] in whole else [arms[arm] for arm in LINES[letter]]
    if "▁" <= letter <= "█":
        height = HEIGHT * (code - ord("▀")) / 8
        return [(0, HEIGHT - height, WIDTH, height)]
    if "▉" <= letter <= "▏":
        return [(0, 0, WIDTH * (ord("▐") - code) / 8, HEIGHT)]
    if 0x2800 < code <= 0x28FF:
        dots = [place for bit, place in enumerate(BRAILLE_DOTS) if code >> bit & 1]
        return [(1 + column * WIDTH / 2, 1 + row * HEIGHT / 4, 2.5, 2.5) for column, row in dots]
    return []


def text_element(run: list[Cell]) -> str:
    first, style = run[0], run[0].style
    extras = ' font-weight="bold"' * style.bold + ' text-decoration="underline"' * style.underlined
    place = f'x="{first.x}" y="{first.y + HEIGHT - 4}" textLength="{sum(cell.width for cell in run)}"'
    return f'<text {place} fill="{style.shown()[0]}"{extras}>{html.escape("".join(c.letter for c in run))}</text>'


def screen_svg(screen: str, columns: int, rows: int, title: str) -> str:
    papers: dict[str, str] = defaultdict(str)  # Path data by colour.
    inks: dict[str, str] = defaultdict(str)
    words: list[list[Cell]] = []
    for cell in cells_of(screen):
        ink, paper = cell.style.shown()
        if paper != PAPER:
            papers[paper] += f"M{cell.x} {cell.y}h{cell.width}v{HEIGHT}h-{cell.width}z"
        if boxes := boxes_of(cell.letter):
            inks[ink] += "".join(f"M{cell.x + x:g} {cell.y + y:g}h{w:g}v{h:g}h-{w:g}z" for x, y, w, h in boxes)
        elif cell.letter not in " \u2800":
            last = words[-1][-1] if words else None
            if last and (last.x + last.width, last.y, last.style) == (cell.x, cell.y, cell.style):
                words[-1].append(cell)
            else:
                words.append([cell])
    width, height = columns * WIDTH + 2 * MARGIN, rows * HEIGHT + 2 * MARGIN
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}">',
        f"<title>{html.escape(title)}</title>",
        f'<rect width="{width}" height="{height}" rx="8" fill="{PAPER}"/>',
        f'<g transform="translate({MARGIN} {MARGIN})" font-size="15" '
        'font-family="DejaVu Sans Mono,Menlo,Consolas,monospace">',
        *(f'<path fill="{colour}" d="{path}"/>' for layer in (papers, inks) for colour, path in layer.items()),
        *map(text_element, words),
        "</g></svg>\n",
    ]
    return "\n".join(lines)
