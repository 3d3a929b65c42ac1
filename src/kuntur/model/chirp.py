"""The chirp protocol, which a job speaks to its runner.

A request is one line of words. Its answer is a line with a number, negative for an error, and
then any data.
"""

import errno
import re

AT_END = -1  # In place of an offset.
CONFIG_FILE = ".chirp.config"  # Holds the host, the port and the cookie.
CONFIG_VARIABLE = "_CONDOR_CHIRP_CONFIG"
VERSION = 2
MAX_LINE_BYTES = 5120
CHUNK_BYTES = 1 << 20

NOT_AUTHENTICATED = -1
UNKNOWN = -127
ERRORS = {
    errno.EPERM: -2,
    errno.EROFS: -2,
    errno.EACCES: -2,
    errno.ENOENT: -3,
    errno.EEXIST: -4,
    errno.EFBIG: -5,
    errno.E2BIG: -5,
    errno.EDQUOT: -6,
    errno.ENOSPC: -6,
    errno.ENOMEM: -7,
    errno.EINVAL: -8,
    errno.EMFILE: -9,
    errno.EBUSY: -10,
    errno.EAGAIN: -11,
    errno.EBADF: -12,
    errno.EISDIR: -13,
    errno.ENOTDIR: -14,
    errno.ENOTEMPTY: -15,
    errno.EXDEV: -16,
    errno.ETIMEDOUT: -17,
}
STAT_FIELDS = {
    "device": "st_dev",
    "inode": "st_ino",
    "mode": "st_mode",
    "nlink": "st_nlink",
    "uid": "st_uid",
    "gid": "st_gid",
    "rdevice": "st_rdev",
    "size": "st_size",
    "blksize": "st_blksize",
    "blocks": "st_blocks",
    "atime": "st_atime",
    "mtime": "st_mtime",
    "ctime": "st_ctime",
}
STATFS_FIELDS = ("f_type", "f_bsize", "f_blocks", "f_bfree", "f_bavail", "f_files", "f_ffree")


def join(words: list[bytes]) -> bytes:
    """Make a line of words, with blanks and backslashes escaped."""
    return b" ".join(re.sub(rb"[\s\\]", rb"\\\g<0>", word) for word in words) + b"\n"


def split(line: bytes) -> list[bytes]:
    """The words of a line, without their escapes."""
    words = re.findall(rb"(?s)(?:\\.|[^\s\\])+", line)
    return [re.sub(rb"(?s)\\(.)", rb"\1", word) for word in words]


def goes_on(line: bytes) -> bool:
    """Whether the newline that ends `line` is escaped, and so part of a word."""
    body = line[:-1]
    return (len(body) - len(body.rstrip(b"\\"))) % 2 == 1
