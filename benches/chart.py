"""Draws docs/performance.svg from the table of results in docs/performance.md."""

import math
import re
from pathlib import Path

DOCS = Path(__file__).resolve().parents[1] / "docs"
ROW_HEIGHT, WIDTH, EVEN_X, DOUBLING_WIDTH = 16, 760, 370, 70


def x_of(ratio: float) -> float:
    return round(EVEN_X + DOUBLING_WIDTH * math.log2(ratio), 1)


def bar(y: int, name: str, ratio: float) -> str:
    left, right = sorted([EVEN_X, x_of(ratio)])
    colour = "#2a7f62" if ratio >= 2 else "#c9962b" if ratio >= 1 else "#b5443c"
    return (
        f'<text x="160" y="{y + 10}" text-anchor="end">{name}</text>'
        f'<rect x="{left}" y="{y}" width="{max(right - left, 1):.1f}" height="12" fill="{colour}"/>'
        f'<text x="{right + 4:.1f}" y="{y + 10}">{ratio}</text>'
    )


def main() -> None:
    results = (DOCS / "performance.md").read_text().split("## Results")[1].split("\n## ")[0]
    rows = re.findall(r"^\| ([a-z-]+) \| ([\d.]+)x \|", results, re.MULTILINE)
    ratios = sorted(((float(ratio), name) for name, ratio in rows), reverse=True)
    height = 50 + ROW_HEIGHT * len(ratios)
    lines = [
        f'<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {WIDTH} {height}" font-family="sans-serif" font-size="11">',
        f'<rect width="{WIDTH}" height="{height}" fill="white"/>',
        '<text x="10" y="16" font-size="13">Times as fast as the fastest peer</text>',
        *(
            f'<path d="M{x_of(tick)} 40V{height - 6}" stroke="#ccc"/>'
            f'<text x="{x_of(tick)}" y="35" text-anchor="middle">{tick}x</text>'
            for tick in [0.25, 0.5, 1, 2, 4, 8, 16]
        ),
        *(bar(44 + ROW_HEIGHT * row, name, ratio) for row, (ratio, name) in enumerate(ratios)),
        "</svg>\n",
    ]
    (DOCS / "performance.svg").write_text("\n".join(lines))


if __name__ == "__main__":
    main()
