"""Puts the full-size results into the tables of the docs, and draws the chart.

    python3 tests/bench/publish.py [BUILD [DOCS]]

performance.md has the HEADLINES, between `<!-- headlines -->` and `<!-- end -->`. All other figures
go to internals/benchmarks.md, whose tables begin with `<!-- bench NAME... -->`. The pages are also
the record: a benchmark keeps its cells for each server on which it has no full-size result.
"""

import collections
import dataclasses
import html
import json
import math
import re
import sys
from pathlib import Path

DOCS = Path(__file__).resolve().parents[2] / "docs"
FULL_SIZE = 10**9
SERVERS = {"mariadb": ("MariaDB 10.11", "#b5651d"), "11.8": ("MariaDB 11.8", "#5b8c2a"),
           "mysql": ("MySQL 8.4", "#1f6f9f")}
HEADLINE_TABLE = re.compile(r"(?s)(?<=<!-- headlines -->\n).*?(?=<!-- end -->)")
BENCH_TABLE = re.compile(r"(?s)(<!-- bench ([\w ]+) -->\n)(.*?)(?=<!-- end -->)")
NO_GOAL = "none"

# A row's label: its benchmark, and the name of the figure there.
HEADLINES = {
    "First transaction, near the file's end": ("start", "First transaction, near the end"),
    "First transaction, anywhere": ("start", "First transaction, at random positions"),
    "200 replicas reconnect": ("reconnect", "200 replicas reconnect"),
    "Index size, share of the log": ("index_size", "Index, share of the log"),
    "CPU per GB sent, 1 replica": ("catch_up", "CPU per GB, 1 replica"),
    "CPU per GB sent, 16 replicas": ("catch_up", "CPU per GB, 16 replicas"),
    "CPU per GB sent, 16 over TLS": ("catch_up", "CPU per GB, 16 replicas, TLS"),
    "CPU per GB sent, large rows": ("catch_up", "CPU per GB, 1 replica, large rows"),
    "CPU per GB mirrored": ("ingest", "CPU per GB"),
    "CPU per GB mirrored, beside a copy": ("ingest", "CPU per GB, beside a bare copy"),
    "1,000 live replicas, CPU per 1,000 commits": ("live", "1,000 replicas, CPU per 1,000 commits"),
    "1,000 live replicas, median delay": ("live", "1,000 replicas, commit to arrival, median"),
    "1 live replica, median delay": ("live", "1 replica, commit to arrival, median"),
    "Semi-sync commits, 16 writers": ("failover", "Semi-sync commits, 16 writers"),
    "Pause of a switchover": ("promote", "Switchover: last commit to first commit"),
    "Diff of a million utf8mb4 rows": ("diff", "1,000,000 rows, utf8mb4"),
    "Repair of 100,000 rows": ("repair", "100,000 drifted rows under load"),
    "One key's history": ("search", "One key's history"),
}


@dataclasses.dataclass
class Row:
    """One figure. `cells` and `goals` are by server, and lack those that have none."""

    against: str = ""
    cells: dict = dataclasses.field(default_factory=dict)
    goals: dict = dataclasses.field(default_factory=dict)

    @classmethod
    def from_columns(cls, against, goal, *cells):
        goals = goal.split("; ") if "; " in goal else [goal] * len(SERVERS)
        cells = {server: cell for server, cell in zip(SERVERS, cells) if cell}
        return cls(against, cells, {server: goal for server, goal in zip(SERVERS, goals)
                                    if server in cells and goal not in ("", NO_GOAL)})

    def columns(self):
        """A goal stands once, unless the servers that were measured differ in it."""
        goals = {self.goals.get(server, "") for server in self.cells}
        if len(goals) > 1:
            goals = ["; ".join(self.goals.get(server, NO_GOAL) for server in SERVERS)]
        return [self.against, "".join(goals), *(self.cells.get(server, "") for server in SERVERS)]

    def forget(self, server):
        self.cells.pop(server, None)
        self.goals.pop(server, None)

    def record(self, server, figure):
        value, baseline, ratio = figure["text"]
        self.cells[server] = (value + (baseline and f" vs {baseline}") + (ratio and f" ({ratio})")
                              + (" **missed**" if figure["met"] is False else ""))
        self.against = figure["against"] or self.against
        if figure["goal"]:
            self.goals[server] = figure["goal"]


def body_of(table):
    return [[cell.strip() for cell in line.split("|")[1:-1]] for line in table.splitlines()[2:]]


def read_rows(user_page, internals_page):
    """{benchmark: {name: Row}}, in the order of the pages."""
    rows = collections.defaultdict(dict)
    for label, *columns in body_of(HEADLINE_TABLE.search(user_page)[0]):
        benchmark, name = HEADLINES[label]
        rows[benchmark][name] = Row.from_columns(*columns)
    for _, _, table in BENCH_TABLE.findall(internals_page):
        for first, name, *columns in body_of(table):
            benchmark = first.strip("`") or benchmark
            rows[benchmark][name] = Row.from_columns(*columns)
    return rows


def add_run(rows, run):
    """It replaces all that its benchmark had for its server."""
    own = rows[run["benchmark"]]
    for row in own.values():
        row.forget(run["server"])
    for figure in run["figures"]:
        name = figure["name"][0].upper() + figure["name"][1:]
        own.setdefault(name, Row()).record(run["server"], figure)


def markdown(first_headings, body):
    headings = [*first_headings, "Baseline", "Goal", *(title for title, _ in SERVERS.values())]
    lines = [f"| {' | '.join(cells)} |\n" for cells in [headings, *body]]
    return "".join([lines[0], "|---" * len(headings) + "|\n", *lines[1:]])


def headline_table(rows):
    return markdown(["Figure"], [[label, *rows[benchmark].get(name, Row()).columns()]
                                 for label, (benchmark, name) in HEADLINES.items()])


def bench_table(rows, benchmarks):
    body = []
    for benchmark in benchmarks:
        first = f"`{benchmark}`"
        for name, row in rows[benchmark].items():
            if row.cells and (benchmark, name) not in HEADLINES.values():
                body.append([first, name, *row.columns()])
                first = ""
    return markdown(["Benchmark", "Figure"], body)


def ratios_of(table):
    """{label: {server: ratio as text}} of the rows that have a baseline."""
    ratios = collections.defaultdict(dict)
    for label, _, _, *cells in body_of(table):
        for server, cell in zip(SERVERS, cells):
            if match := re.search(r"\((\S+)x\)", cell):
                ratios[label][server] = match[1]
    return ratios


def chart(table):
    """Bars from 1 on a logarithmic axis, so that what is worse than its baseline points left."""
    powers, left, decade, top, row_height, bar = range(-1, 6), 280, 80, 56, 42, 11
    rows = ratios_of(table)
    width, bottom = left + decade * (len(powers) - 1) + 40, top + row_height * len(rows)

    def x_of(ratio):
        return round(left + decade * (math.log10(ratio) - powers[0]), 1)

    def text(x, y, words, style=""):
        return f'<text x="{x:g}" y="{y}" {style}>{html.escape(words)}</text>'

    parts = [f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{bottom + 30}" '
             'font-family="sans-serif" font-size="12">',
             '<rect width="100%" height="100%" fill="white"/>',
             text(10, 22, "Times better than the baseline of the same run", 'font-weight="bold"')]
    for place, (title, colour) in enumerate(SERVERS.values()):
        parts.append(text(10 + 120 * place, 42, f"■ {title}", f'fill="{colour}"'))
    for power in powers:
        x = x_of(10 ** power)
        parts += [f'<path d="M{x} {top}V{bottom}" stroke="{"#ddd" if power else "#333"}"/>',
                  text(x, bottom + 18, f"{10 ** power:,}", 'text-anchor="middle"')]
    for place, (label, ratios) in enumerate(rows.items()):
        first_bar = top + row_height * place + 3
        parts += [f'<path d="M10 {first_bar - 3}H{width - 10}" stroke="#ddd"/>',
                  text(10, first_bar + 2 * bar, label)]
        for server, ratio in ratios.items():
            y = first_bar + (bar + 1) * list(SERVERS).index(server)
            start, end = sorted((x_of(1), x_of(float(ratio.replace(",", "")))))
            parts += [f'<path d="M{start} {y}H{end}v{bar}H{start}z" fill="{SERVERS[server][1]}"/>',
                      text(end + 4, y + bar - 2, f"{ratio}x", 'font-size="11"')]
    return "\n".join([*parts, "</svg>\n"])


def full_size_runs(build):
    runs = [json.loads(path.read_text()) for path in sorted(build.glob("bench/results/*.json"))]
    return [run for run in runs if run["size"] == FULL_SIZE and run.get("server") in SERVERS]


def main(build="build", docs=DOCS):
    user_path, internals_path = Path(docs, "performance.md"), Path(docs, "internals/benchmarks.md")
    user_page, internals_page = user_path.read_text(), internals_path.read_text()
    placed = " ".join(names for _, names, _ in BENCH_TABLE.findall(internals_page)).split()
    rows = read_rows(user_page, internals_page)
    for run in full_size_runs(Path(build)):
        if run["benchmark"] not in placed:
            return f"{internals_path} has no table that names {run['benchmark']}"
        add_run(rows, run)
        print(f"{run['benchmark']} on {run['server']}: {len(run['figures'])} figures")

    headlines = headline_table(rows)
    user_path.write_text(HEADLINE_TABLE.sub(lambda _: headlines, user_page))
    user_path.with_suffix(".svg").write_text(chart(headlines))
    internals_path.write_text(BENCH_TABLE.sub(
        lambda match: match[1] + bench_table(rows, match[2].split()), internals_page))
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
