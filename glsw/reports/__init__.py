"""One writer per output format."""

from glsw.reports.formats import Format, parse_format
from glsw.reports.writer import ReportContext

__all__ = ["Format", "ReportContext", "parse_format"]
