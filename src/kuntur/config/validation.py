"""Checks a whole configuration, when the pool starts or is reconfigured."""

import logging

from kuntur.config import advice, ignored, layout, settings
from kuntur.config.setting import Setting, attribute, count, words
from kuntur.config.settings import hooks
from kuntur.config.values import Config
from kuntur.errors import KunturError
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
    for listing, kinds in zip(settings.ATTRIBUTE_LISTS, (MACHINE, JOB, JOB), strict=True):
        for name in filter(config.text, words((config.text(listing) or "").replace("+", ""))):
            parse = attribute(name, kinds)
            config.parse(Setting(name, parse, "", "Text needs double quotes."), name)
    for name in ("DETECTED_CPUS", "DETECTED_MEMORY"):
        config.parse(Setting(name, count, "0", "Kuntur finds it out."), name)
    layout.check(config)
    _check_hook_keywords(config)


def _check_hook_keywords(config: Config) -> None:
    """Refuse a keyword that has no hook. After a typing mistake, jobs would run without it."""
    known = {name.lower() for family, *_ in hooks.KINDS.values() for name in config.family(family)}
    for setting in (hooks.STARTER_JOB_HOOK_KEYWORD, hooks.STARTER_DEFAULT_JOB_HOOK_KEYWORD):
        if (keyword := config[setting]) and keyword.lower() not in known:
            cause = f"{setting.name} is {keyword}, but no hook has that keyword"
            fix = f"set {keyword}_HOOK_PREPARE_JOB or another of its hooks, or remove this line"
            raise KunturError(cause, fix, config.where(setting.name))


def warnings(config: Config, *, each: bool = False) -> list[str]:
    """The warnings from reading the files, and those about lines that have no effect."""
    return [*config.reading_warnings, *advice.advise(config, each=each)]


def log_warnings(config: Config) -> None:
    """Write the warnings to a daemon's log, since systemd starts it with no terminal."""
    for warning in warnings(config):
        logging.getLogger(__name__).warning("%s", warning)
