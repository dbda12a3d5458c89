"""One table as CSV, Markdown and LaTeX. Every form carries the labels that say where its numbers come from."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd
from tabulate import tabulate

from viewaudit.audit.latex import latex_table
from viewaudit.files import write_text

SPREAD = "_sd"  # ends the name of a column that holds another's standard deviation
RUNS = "runs"  # a column of run names between spaces. Only the CSV has room for more than their number

# What a spreadsheet would run as a formula. Our rules, such as "-0.3 to 0.3", are harmless.
_FORMULA = re.compile(r"^(?=\s*[-=+@])(?![-+]?[\d.]+( to -?[\d.]+)?$)")


@dataclass(frozen=True)
class Table:
    title: str
    rows: pd.DataFrame
    labels: dict[str, str]  # by kind of number: published, recomputed or measured
    precise: bool = False  # five significant digits in place of three decimals, for numbers of any scale

    @property
    def headers(self) -> list[str]:
        return [column for column in self.rows.columns if not column.endswith(SPREAD)]

    def where(self, **patterns: str) -> "Table":
        """The rows in which each named column matches its regular expression."""
        matches = pd.concat([self.rows[column].str.fullmatch(own) for column, own in patterns.items()], axis=1)
        return replace(self, rows=self.rows[matches.all(axis=1)])

    def only(self, *columns: str) -> "Table":
        return replace(self, rows=self.rows[list(columns)])

    def cells(self) -> list[list[str]]:
        """Rounded for reading. An empty cell says why it is empty."""
        blanks = {"published": "none", "measured": "not run"}

        def text(column: str, value: Any) -> str:
            if pd.isna(value):
                return blanks.get(column, "")
            if not isinstance(value, float):
                return str(len(value.split()) if column == RUNS else value)
            digits = 0 if abs(value) >= 1000 else 5 if 0 < abs(value) < 0.001 else 3  # "-0.000" would hide a verdict
            usual = ".5g" if self.precise or column == "recomputed" else f".{digits}f"
            return format(value, "g" if column == "published" else usual)

        def cell(row: Mapping[Any, Any], column: str) -> str:
            if column + SPREAD not in row or pd.isna(row[column]):
                return text(column, row[column])
            digits = 0 if row[column] >= 100 else 2 if row[column] >= 2 else 3
            return " ± ".join(f"{row[key]:.{digits}f}" for key in (column, column + SPREAD) if pd.notna(row[key]))

        return [[cell(row, column) for column in self.headers] for row in self.rows.to_dict("records")]

    def markdown(self) -> str:
        def escaped(text: str) -> str:
            return re.sub(r"([\\`*_\[\]<>|$&~])", r"\\\1", " ".join(text.split()))

        cells = [list(map(escaped, row)) for row in self.cells()]
        grid = tabulate(cells, self.headers, "github", disable_numparse=True)
        labels = "".join(f"- **{kind}**: {escaped(label)}\n" for kind, label in self.labels.items())
        return f"### {escaped(self.title)}\n\n{grid}\n\n{labels}"

    def latex(self) -> str:
        return latex_table(self.title, self.headers, self.cells(), self.labels)

    def csv(self) -> str:
        labelled = self.rows.assign(**{f"{kind}_label": label for kind, label in self.labels.items()})
        return labelled.replace(_FORMULA, "'", regex=True).to_csv(index=False, float_format="%.6g", lineterminator="\n")

    def _repr_markdown_(self) -> str:
        return self.markdown()

    def __repr__(self) -> str:
        return f"<Table: {self.title}>"


def table_texts(stem: Path, table: Table) -> dict[Path, str]:
    forms = {".csv": table.csv(), ".md": table.markdown(), ".tex": table.latex()}
    return {stem.with_suffix(suffix): text for suffix, text in forms.items()}


def write_table(stem: Path, table: Table) -> None:
    for path, text in table_texts(stem, table).items():
        write_text(path, text)
