"""Reads configuration files in HTCondor's syntax into typed settings.

`settings/` declares the settings, `loading` reads the files, and `validation` checks the result.
"""

from kuntur.config.loading import load
from kuntur.config.values import Config

__all__ = ["Config", "load"]
