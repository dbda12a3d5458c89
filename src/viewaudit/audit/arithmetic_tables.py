"""The tables about the published tables. They need no run."""

from functools import cache

from viewaudit.audit import arithmetic, cross_checks
from viewaudit.audit.published import all_cells, published_table, stated_gains
from viewaudit.audit.published_tables import published_label
from viewaudit.audit.table_files import Table

_SOURCES = "by the paper that each row names. The table of sources says which cells are second-hand"
_ROUNDING = "Each printed number may be off by half a unit of its last digit, and that much is allowed"


@cache
def arithmetic_tables() -> dict[str, Table]:
    cells, stated = all_cells(), stated_gains()
    means = arithmetic.printed_means(cells)
    figure_8 = means.query("paper == 'SpotLessSplats' and table == 'Fig. 8'")
    return {
        "spotless_arithmetic": Table(
            "Do the means of Fig. 8 add up?",
            figure_8[["method", "published", "recomputed", arithmetic.AGREES]],
            {
                "published": published_label(published_table("SpotLessSplats", "Fig. 8").query("scene == 'mean'")),
                "recomputed": "the mean PSNR of the ten printed scenes",
            },
        ),
        "published_means": Table(
            "Does every printed mean add up?",
            means,
            {"published": _SOURCES, "recomputed": f"the mean of the printed scenes. {_ROUNDING}"},
        ),
        "published_gains": Table(
            "Do the stated gains follow from the cells?",
            arithmetic.recomputed_gains(cells, stated),
            {
                "published": f"{'; '.join(stated.source.unique())}, so a miss need not be the authors'",
                "recomputed": f"from the two printed cells. {_ROUNDING}",
            },
        ),
        "published_flags": Table(
            "Where published tables repeat, conflict or cannot be compared",
            cross_checks.flags(cells),
            {"published": _SOURCES, "recomputed": "by setting every table of a paper against every other"},
        ),
        "published_baselines": Table(
            "Zero-1-to-3's best baseline, metric by metric",
            arithmetic.best_baselines(cells, "Zero-1-to-3"),
            {"published": "the best baseline's value; all are second-hand", "recomputed": "Zero-1-to-3's minus that"},
        ),
        "published_sources": Table(
            "Sources of the published numbers",
            cross_checks.sources(cells),
            {"published": "second-hand numbers were copied by someone else, and we could not check them in the paper"},
        ),
    }
