"""Writes self-contained HTML pages from the templates."""

import base64
from typing import Any

import jinja2

from surggraph.files import PathLike, write_text

_LOADER = jinja2.PackageLoader("surggraph.viz")
_TEMPLATES = jinja2.Environment(loader=_LOADER, autoescape=True, trim_blocks=True)


def write_page(path: PathLike, page_name: str, **variables: Any) -> None:
    """Render `templates/<page_name>/page.html`, with the JavaScript modules of that directory embedded."""
    template = _TEMPLATES.get_template(f"{page_name}/page.html")
    write_text(path, template.render(import_map=_build_import_map(page_name), **variables))


def _build_import_map(page_name: str) -> dict[str, dict[str, str]]:
    """Map `page/<module>.js` to a data URL with the module's source."""
    imports = {}
    for template_name in _LOADER.list_templates():
        directory, _, file_name = template_name.partition("/")
        if directory == page_name and file_name.endswith(".js"):
            # A relative specifier cannot be resolved against a data URL.
            source = _LOADER.get_source(_TEMPLATES, template_name)[0].replace('"./', '"page/')
            imports[f"page/{file_name}"] = f"data:text/javascript;base64,{base64.b64encode(source.encode()).decode()}"
    return {"imports": imports}
