import pkgutil

from kuntur.config import settings


def test_every_module_of_settings_is_listed():
    assert tuple(one.name for one in pkgutil.iter_modules(settings.__path__)) == settings.SUBJECTS
