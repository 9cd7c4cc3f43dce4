"""Fills the HTML templates that lie in this folder."""

import base64
from urllib.parse import quote

from jinja2 import Environment, PackageLoader, StrictUndefined


def render(template: str, **values: object) -> str:
    environment = Environment(
        loader=PackageLoader("synclab.lab.report", "."),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"embedded": _embedded, "quoted": quote}
    return environment.get_template(template).render(**values)


def _embedded(svg: str) -> str:
    """An SVG as a data URL. As an image it can run no script, and its ids cannot clash with another's."""
    return f"data:image/svg+xml;base64,{base64.b64encode(svg.encode()).decode()}"
