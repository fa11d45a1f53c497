"""Render the report of one evaluation as HTML, Markdown or JUnit XML, from receipts alone."""
