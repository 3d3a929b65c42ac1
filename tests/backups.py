"""Backs up and restores a store alone."""

from kuntur.store import copies


def back_up(home, url, path):
    with copies.new_backup(path) as file:
        return copies.back_up(home, url, file)


def restore(home, url, path, *, force):
    with copies.open_backup(path) as file:
        return copies.restore(home, url, file, force=force)
