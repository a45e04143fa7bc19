"""The count suite as an SVG bar chart: one panel per corpus, each on its own scale."""

from collections.abc import Iterator, Sequence

from benchmark.case import PROGRAM_NAME, Case, Result
from benchmark.report import format_duration

COLUMNS, PANEL_WIDTH, LABEL_WIDTH, BAR_WIDTH, LINE_HEIGHT, MARGIN, HEADING_HEIGHT = (
    2,
    420,
    140,
    200,
    20,
    20,
    60,
)
STYLE = """
text { font: 13px Helvetica, Arial, sans-serif; fill: #57606a }
.title { font-size: 16px }
.title, .name, text.ours { font-weight: bold; fill: #1f2328 }
rect.peer { fill: #b6bec7 }
rect.ours { fill: #0969da }
"""


def render_panel(name: str, result: Result) -> Iterator[str]:
    samples = {PROGRAM_NAME: result.ours, **result.peers}
    slowest = max(sample.seconds for sample in samples.values())
    yield f'<text class="name">{name}</text>'
    if result.peers:
        factor = result.fastest_peer.seconds / result.ours.seconds
        yield f'<text x="{LABEL_WIDTH}">{factor:.1f}x the speed of the fastest peer</text>'
    for line, (contender, sample) in enumerate(samples.items(), 1):
        y, width = line * LINE_HEIGHT, round(BAR_WIDTH * sample.seconds / slowest, 1)
        kind = 'class="ours"' if contender == PROGRAM_NAME else 'class="peer"'
        time = format_duration(sample.seconds)
        yield f'<text y="{y}">{contender}</text>'
        yield f'<rect {kind} x="{LABEL_WIDTH}" y="{y - 12}" width="{width}" height="14" rx="2"/>'
        yield f'<text {kind} x="{LABEL_WIDTH + int(width) + 6}" y="{y}">{time}</text>'


def render_svg(results: Sequence[tuple[Case, Result]]) -> str:
    panel_height = (3 + max(len(result.peers) for _, result in results)) * LINE_HEIGHT
    width = COLUMNS * PANEL_WIDTH + MARGIN
    height = HEADING_HEIGHT + -(-len(results) // COLUMNS) * panel_height
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}">',
        f"<style>{STYLE}</style>",
        '<rect width="100%" height="100%" rx="6" fill="#fff"/>',
        f'<text class="title" x="{MARGIN}" y="32">'
        "Time from a file to sorted counts (shorter is better; one scale per corpus)</text>",
    ]
    for index, (case, result) in enumerate(results):
        row, column = divmod(index, COLUMNS)
        x, y = MARGIN + column * PANEL_WIDTH, HEADING_HEIGHT + 8 + row * panel_height
        parts += [f'<g transform="translate({x} {y})">', *render_panel(case.name, result), "</g>"]
    return "\n".join([*parts, "</svg>\n"])
