"""Reads the site's job wrapper, job hooks and switches for the runners."""

from kuntur.agent.protocol import ChirpRules, Hook, HookSettings
from kuntur.classad import Expr, Value
from kuntur.config import Config
from kuntur.config.settings import chirp, hooks

CHIRP_SWITCHES = (
    chirp.ENABLE_CHIRP,
    chirp.ENABLE_CHIRP_IO,
    chirp.ENABLE_CHIRP_UPDATES,
    chirp.ENABLE_CHIRP_DELAYED,
)


def hook_settings(config: Config) -> HookSettings | None:
    """The wrapper and the hooks. None if the site has neither, so that they cost a job nothing."""
    by_keyword: dict[str, dict[str, Hook]] = {}
    for kind, (program, arguments, timeout) in hooks.KINDS.items():
        for keyword, path in config.family(program).items():
            argv = [config.path(path), *(config.member(arguments, keyword) or ())]
            seconds = config.member(timeout, keyword) or float(timeout.default)
            hook = Hook(f"{keyword}_HOOK_{kind}", argv, seconds)
            by_keyword.setdefault(keyword.lower(), {})[kind] = hook
    wrapper = config[hooks.USER_JOB_WRAPPER]
    if not (wrapper or by_keyword):
        return None
    return HookSettings(
        wrapper=wrapper and config.path(wrapper),
        by_keyword=by_keyword,
        forced_keyword=config[hooks.STARTER_JOB_HOOK_KEYWORD].lower(),
        default_keyword=config[hooks.STARTER_DEFAULT_JOB_HOOK_KEYWORD].lower(),
        first_update_seconds=config[hooks.STARTER_INITIAL_UPDATE_INTERVAL],
        update_seconds=config[hooks.STARTER_UPDATE_INTERVAL],
    )


def abilities(config: Config) -> dict[str, Value | Expr]:
    """The attributes of the machine's ad that the switches decide."""
    return {
        "HasIOProxy": config[chirp.ENABLE_CHIRP],
        "HasJobTransferPlugins": config[hooks.ENABLE_URL_TRANSFERS],
        "HasSshToJob": config[hooks.ENABLE_SSH_TO_JOB],
    }


def chirp_rules(config: Config) -> ChirpRules:
    # Or a delayed update would do all that ENABLE_CHIRP_UPDATES forbids.
    usual = ["*"] if config[chirp.ENABLE_CHIRP_UPDATES] else ["Chirp*"]
    switched_off = [switch.name for switch in CHIRP_SWITCHES if not config[switch]]
    return ChirpRules(switched_off, config[chirp.CHIRP_DELAYED_UPDATE_PREFIX] or usual)
