"""All of a profile's tables: pure functions of run records."""

from viewaudit.audit.arithmetic_tables import arithmetic_tables
from viewaudit.audit.ledger import ledger_table
from viewaudit.audit.manifest import Manifest
from viewaudit.audit.protocol_tables import protocol_tables
from viewaudit.audit.spotless_tables import spotless_tables
from viewaudit.audit.table_files import Table
from viewaudit.audit.zero123_tables import zero123_tables


def build_tables(manifest: Manifest) -> dict[str, Table]:
    """A manifest may hold one paper's runs alone."""
    return {
        "ledger": ledger_table(manifest),
        **zero123_tables(manifest.others),
        **spotless_tables(manifest.splats, manifest.studies, manifest.others),
        **protocol_tables(manifest.others),
        **arithmetic_tables(),
    }
