"""Connects results to `feint.report`, which is imported only when one of them is drawn."""

from typing import Any

from feint.support import hooks


def _plot(result: Any) -> Any:
    from feint.report.figures import plot

    return plot(result)


def _notebook_html(result: Any) -> str:
    from feint.report.notebook import to_html

    return to_html(result)


def _write_sweep_report(results: Any, path: Any) -> None:
    from feint.report.sweep import write

    write(results, path)


def install() -> None:
    hooks.plot, hooks.notebook_html = _plot, _notebook_html
    hooks.write_sweep_report = _write_sweep_report
