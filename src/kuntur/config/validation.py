"""Checks a whole configuration, when the pool starts or is reconfigured."""

import logging

from kuntur.config import advice, ignored, layout, settings
from kuntur.config.setting import Setting, attribute, count, words
from kuntur.config.values import Config
from kuntur.model.attributes import JOB, MACHINE


def check(config: Config) -> None:
    """Raise KunturError for the first setting whose value is not valid, or for the
    protective settings that Kuntur cannot honour."""
    ignored.refuse_protective(config)
    for setting in settings.by_name().values():
        if setting.is_family:
            config.family(setting)
        else:
            config[setting]
    for listing, kinds in zip(settings.ATTRIBUTE_LISTS, (MACHINE, JOB), strict=True):
        for name in filter(config.text, words((config.text(listing) or "").replace("+", ""))):
            parse = attribute(name, kinds)
            config.parse(Setting(name, parse, "", "Text needs double quotes."), name)
    for name in ("DETECTED_CPUS", "DETECTED_MEMORY"):
        config.parse(Setting(name, count, "0", "Kuntur finds it out."), name)
    layout.check(config)


def warnings(config: Config, *, each: bool = False) -> list[str]:
    """The warnings from reading the files, and those about lines that have no effect."""
    return [*config.reading_warnings, *advice.advise(config, each=each)]


def log_warnings(config: Config) -> None:
    """Write the warnings to a daemon's log, since systemd starts it with no terminal."""
    for warning in warnings(config):
        logging.getLogger(__name__).warning("%s", warning)
