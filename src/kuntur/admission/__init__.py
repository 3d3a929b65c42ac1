"""The pool's checks and transforms on new and edited jobs, which the manager applies."""

from kuntur.admission.rules import Admitted, Rules

__all__ = ["Admitted", "Rules"]
