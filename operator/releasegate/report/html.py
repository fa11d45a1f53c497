"""A self-contained HTML page with no scripts. Its Content Security Policy allows only its style sheet."""

import base64
import hashlib
from importlib.resources import files

import jinja2
from markupsafe import Markup

from releasegate.release.verdict import is_blocking
from releasegate.report import charts, tables
from releasegate.report.benchmarks import group_gates
from releasegate.report.formatting import format_signed, format_value, sanitize_text
from releasegate.report.slices import build_slice_table
from releasegate.report.view_model import ReportData, get_style


def render_html(report: ReportData) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("releasegate.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: value if isinstance(value, Markup) else sanitize_text(value),
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        function.__name__: function for function in (format_value, format_signed, get_style)
    }
    environment.tests["blocking"] = is_blocking
    environment.globals |= {"tables": tables, "charts": charts, "build_slice_table": build_slice_table}
    main_group, benchmarks = group_gates(report)
    style_sheet = (files("releasegate.report") / "templates" / "style.css").read_text("utf-8")
    return environment.get_template("page.html").render(
        report=report,
        record=report.record,
        main_group=main_group,
        benchmarks=benchmarks,
        style_sheet=Markup(style_sheet),
        style_hash=base64.b64encode(hashlib.sha256(style_sheet.encode()).digest()).decode(),
    )
