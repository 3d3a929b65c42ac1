"""What a running job may do through chirp."""

from kuntur.config.setting import Setting, words

CHIRP_WRITABLE_FOLDERS = Setting(
    "CHIRP_WRITABLE_FOLDERS",
    words,
    "",
    "Directories on the submit host in which a job may change files through chirp, "
    "besides its own.",
)
