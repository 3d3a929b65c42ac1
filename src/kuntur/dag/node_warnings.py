"""The warnings from the submission of a DAG's nodes, with those that are alike counted as one."""

import re
from collections import Counter
from collections.abc import Iterable

from kuntur.dag.graph import Node
from kuntur.dag.journal import Warned

EXAMPLES = 2  # Different texts that are shown of one kind.
MAX_SHOWN = 50
OTHERS = "Further warnings are not shown; `condor_submit -dry-run - FILE` gives those of a node"

_WORD = re.compile(r"[\w./+-]*\w")
_PATH_OR_NUMBER = re.compile(r"[\d./]")


class NodeWarnings:
    """Keeps a few examples of each kind of warning, and counts the others."""

    def __init__(self, earlier: Iterable[Warned]) -> None:
        self.shown = {one.text: one for one in earlier}
        self._examples = Counter(one.kind for one in self.shown.values())
        self._last = {one.kind: one for one in self.shown.values()}
        self._changed: dict[str, Warned] = {}

    def add(self, node: Node | None, text: str) -> Warned | None:
        """Count a warning, and return it if it is to be shown. The pool's own have no node."""
        kind = _kind(node, text)
        is_new = text not in self.shown and self._examples[kind] < EXAMPLES
        if is_new and len(self.shown) >= MAX_SHOWN:
            node, text, kind, is_new = None, OTHERS, OTHERS, OTHERS not in self.shown
        if is_new:
            one = self.shown[text] = self._last[kind] = Warned(
                node.name if node else "", text, kind
            )
            self._examples[kind] += 1
        else:
            one = self.shown.get(text) or self._last[kind]
            one.more += 1
        self._changed[one.text] = one
        return one if is_new else None

    def take_changed(self) -> list[Warned]:
        changed, self._changed = self._changed, {}
        return list(changed.values())


def _kind(node: Node | None, text: str) -> str:
    """Return a warning's text without the names, paths and numbers that differ between nodes."""
    own = {node.name, *(var.text for var in node.vars)} if node else set()
    return _WORD.sub(lambda w: "*" if w[0] in own or _PATH_OR_NUMBER.search(w[0]) else w[0], text)
