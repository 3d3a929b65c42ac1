"""MkDocs hooks that build the site from pages that are written as plain Markdown.

The menu is read from index.md. A file or directory outside docs/ that a page links to, such as an
example, gets a page under `source/`. A link to nothing is left as it is, so that MkDocs reports it.
"""

import posixpath
import re
from pathlib import Path

from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files, InclusionLevel

DOCS = Path(__file__).resolve().parent
PROJECT = DOCS.parent
CODE_OR_LINK = re.compile(r"```.*?```|`[^`\n]*`|\]\((?!\w+:)(?P<path>[^)#]+)", re.DOTALL)


def on_config(config: MkDocsConfig) -> None:
    """Make a section of the menu from each table of the index."""
    config.nav = [{"Contents": "index.md"}]
    for part in (DOCS / "index.md").read_text("utf-8").split("\n## ")[1:]:
        rows = re.findall(r"^\| \[(.*?)\]\((.*?)\)", part, re.MULTILINE)
        pages = [{title: _site_path((DOCS / path).resolve())} for title, path in rows]
        config.nav.append({part.splitlines()[0]: pages})


def on_files(files: Files, config: MkDocsConfig) -> None:
    """Point every link at its target's place in the site, and add the targets outside docs/."""
    pending = [(DOCS / file.src_uri, file) for file in files.documentation_pages()]

    def relink(match: re.Match[str]) -> str:
        target = (source.parent / (match["path"] or "")).resolve()
        if not match["path"] or not target.exists():
            return match[0]
        path = _site_path(target)
        if not target.is_relative_to(DOCS) and path not in files.src_uris:
            added = File.generated(
                config, path, content=_as_markdown(target), inclusion=InclusionLevel.NOT_IN_NAV
            )
            files.append(added)
            pending.append((target, added))
        return "](" + posixpath.relpath(path, posixpath.dirname(page.src_uri) or ".")

    while pending:
        source, page = pending.pop()
        if source.suffix == ".md":
            page.content_string = CODE_OR_LINK.sub(relink, page.content_string)


def on_page_content(html: str, **_: object) -> str:
    """Remove the backslash that a Markdown table needs before a `|` in code."""
    return re.sub(r"<td>.*", lambda cell: cell[0].replace("\\|", "|"), html)


def _site_path(target: Path) -> str:
    if target.is_relative_to(DOCS):
        return target.relative_to(DOCS).as_posix()
    return f"source/{target.relative_to(PROJECT).as_posix().removesuffix('.md')}.md"


def _as_markdown(target: Path) -> str:
    """Return a page that shows a file, or each file of a directory."""
    if target.suffix == ".md":
        return target.read_text("utf-8")
    paths = sorted(filter(Path.is_file, target.iterdir())) if target.is_dir() else [target]
    shown = (
        f"## `{path.name}`\n\n````\n{path.read_text('utf-8', 'replace')}\n````\n" for path in paths
    )
    return "\n".join([f"# {target.relative_to(PROJECT).as_posix()}\n", *shown])
