"""The functions with which results draw themselves.

Results lie below `feint.report`, and so can't import it. `feint._presenters` fills these in.
"""

from collections.abc import Callable
from typing import Any

plot: Callable[[Any], Any]
notebook_html: Callable[[Any], str]
write_sweep_report: Callable[[Any, Any], None]
