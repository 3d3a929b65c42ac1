"""Configuration in HTCondor's syntax, read into typed settings."""

from kuntur.config.loading import load
from kuntur.config.values import Config

__all__ = ["Config", "load"]
