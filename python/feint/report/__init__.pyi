"""The public names of feint.report. This file is read at run time, too."""

from .figures import plot as plot
from .page import write_report as write_report
from .supporting import supporting_results as supporting_results
