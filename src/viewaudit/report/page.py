"""The report's page: what goes into its template."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import jinja2

from viewaudit import __version__
from viewaudit.audit.arithmetic_tables import arithmetic_tables
from viewaudit.audit.claims import VERDICTS, claim_keys
from viewaudit.audit.ledger import RULE, brief_settings
from viewaudit.audit.ledger_entries import ENTRIES
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.protocol_tables import PROTOCOL_TABLES
from viewaudit.audit.splat_items import splat_setting
from viewaudit.audit.table_files import RUNS, Table
from viewaudit.audit.tables import build_tables
from viewaudit.report.figures import pictures
from viewaudit.runs.store import Run

_VERDICT_TABLES = {"Zero-1-to-3": "verdicts", "SpotLessSplats": "spotless_verdicts"}


def _claims(tables: Mapping[str, Table]) -> dict[str, list[dict[str, Any]]]:
    """By paper: the ledger's rows, each with the table of its comparisons."""
    papers = defaultdict(list)
    for entry, row in zip(ENTRIES, tables["ledger"].rows.to_dict("records"), strict=True):
        comparisons = None
        if whole := tables.get(_VERDICT_TABLES[entry.paper]):
            own = whole.rows[claim_keys(whole.rows) == entry.claim]
            own = own.assign(claim=own.claim.str.partition(": ")[2] if len(own) else "").drop(columns=["median", RUNS])
            comparisons = replace(whole, rows=own[["claim", "verdict", *own.columns.drop(["claim", "verdict"])]])
        papers[entry.paper].append(row | {RUNS: row[RUNS].split(), "comparisons": comparisons})
    return papers


def _section(name: str) -> str:
    if name in arithmetic_tables():
        return "The published tables' own arithmetic"
    if name in PROTOCOL_TABLES:
        return "Metric protocols"
    return "SpotLessSplats" if name.startswith("spotless") else "Zero-1-to-3"


def _inputs(config: Any) -> Iterator[tuple[str, str]]:
    """The name and hash of each file or folder in a run's configuration."""
    if isinstance(config, dict) and "sha256" in config:
        yield config["name"], config["sha256"]
    elif isinstance(config, dict | list):
        for own in config.values() if isinstance(config, dict) else config:
            yield from _inputs(own)


def _machine(run: Run) -> str:
    hardware, libraries = run.record["hardware"], run.record["libraries"]
    versions = ", ".join(f"{name} {version}" for name, version in libraries.items())
    processor = f"{hardware['processor']}, {hardware['threads']} threads, {hardware['gpu'] or 'no GPU'}"
    return f"viewaudit {run.record['viewaudit']} on {processor}; {versions}"


def _provenance(manifest: Manifest) -> dict[str, Any]:
    roles = defaultdict(list)
    for role, names in manifest.roles.items():
        for name in names:
            roles[name].append(role)
    machines = list(dict.fromkeys(map(_machine, manifest.runs.values())))
    runs = [
        {"name": name, "roles": roles[name], "record": run.record, "machine": machines.index(_machine(run)) + 1}
        | {"inputs": list(dict.fromkeys(_inputs(run.config))), "seed": run.config.get("seed")}
        for name, run in manifest.runs.items()
    ]
    settings = {role: run.values["setting"] for role, run in manifest.others.items() if "setting" in run.values}
    settings |= {"splats": splat_setting(manifest.splats)} if manifest.splats else {}
    return {"machines": machines, "runs": runs, "role_settings": settings}


def render(manifest: Manifest, subject: str) -> str:
    tables, sections = build_tables(manifest), defaultdict(dict)  # type: ignore[var-annotated]
    for name, table in tables.items():
        if name != "ledger":
            sections[_section(name)][name] = table
    counts = tables["ledger"].rows.verdict.value_counts()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    return environment.from_string(Path(__file__).with_name("page.html").read_text(encoding="utf-8")).render(
        subject=subject,
        version=__version__,
        rule=RULE,
        counts={name: counts.get(name, 0) for name in VERDICTS},
        papers=_claims(tables),
        settings=brief_settings(manifest),
        sections=sections,
        pictures=list(pictures(tables, manifest)),
        **_provenance(manifest),
    )
