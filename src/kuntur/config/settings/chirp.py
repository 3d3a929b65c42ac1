"""What a running job may do through chirp."""

from kuntur.config.setting import Setting, boolean, words

CHIRP_WRITABLE_FOLDERS = Setting(
    "CHIRP_WRITABLE_FOLDERS",
    words,
    "",
    "Directories on the submit host in which a job may change files through chirp, "
    "besides its own.",
)
ENABLE_CHIRP = Setting(
    "ENABLE_CHIRP", boolean, "true", "Whether jobs on this machine may use chirp at all."
)
ENABLE_CHIRP_IO = Setting(
    "ENABLE_CHIRP_IO", boolean, "true", "Whether they may reach the submit host's files through it."
)
ENABLE_CHIRP_UPDATES = Setting(
    "ENABLE_CHIRP_UPDATES", boolean, "true", "Whether they may use `set_job_attr` and `ulog`."
)
ENABLE_CHIRP_DELAYED = Setting(
    "ENABLE_CHIRP_DELAYED",
    boolean,
    "true",
    "Whether they may use `get_job_attr_delayed` and `set_job_attr_delayed`.",
)
CHIRP_DELAYED_UPDATE_PREFIX = Setting(
    "CHIRP_DELAYED_UPDATE_PREFIX",
    words,
    "",
    "The attributes that those two may name, where `*` stands for any text. By default all, or "
    "`Chirp*` if ENABLE_CHIRP_UPDATES is false.",
)
