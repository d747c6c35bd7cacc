"""Results as tables, pictures and pages."""

from feint.report.figures import plot
from feint.report.page import write_report
from feint.report.supporting import supporting_results

__all__ = ["plot", "supporting_results", "write_report"]
