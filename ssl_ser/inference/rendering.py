"""Filling in templates so that file names and labels stay text, in SVG and in Markdown."""

import re
from typing import Any

_CONTROLS = re.compile("[\x00-\x1f\x7f\ud800-\udfff\ufffe\uffff]")  # XML forbids most, and a line break ends a table
_MARKDOWN = re.compile(r"[\\`*\[\]|~#!$]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.|@")


def render(template: str, **values: Any) -> str:
    from jinja2 import Environment, PackageLoader, StrictUndefined
    from markupsafe import escape

    def as_text(value: object) -> str:
        text = _CONTROLS.sub(" ", str(value))
        if template.endswith(".md"):
            text = text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")
            return _MARKDOWN.sub(r"\\\g<0>", text)
        return escape(text)

    environment = Environment(
        loader=PackageLoader("ssl_ser.inference"),
        undefined=StrictUndefined,
        finalize=as_text,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    return environment.get_template(template).render(values)
