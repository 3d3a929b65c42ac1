"""Who may open a file or an object. Rights are written in SDDL, as entries of a DACL."""

from typing import Any

import ntsecuritycon
import pywintypes
import win32security

from kuntur.host.windows import users
from kuntur.host.windows.calls import as_os_error

ADMIN_ENTRIES = (
    "(A;OICI;FA;;;SY)(A;OICI;FA;;;BA)"  # The system and administrators, all the way down.
)
USERS_READ = "(A;;0x1200a9;;;BU)"
USERS_READ_FILES = "(A;OINP;0x1200a9;;;BU)"
USERS_MAKE_OWN_DIRECTORIES = "(A;;0x1200ad;;;BU)(A;OICIIO;FA;;;CO)"
EVERYBODY = (users.USERS, "S-1-1-0", "S-1-5-11")  # With Everyone, and Authenticated Users.
CHANGES = (
    ntsecuritycon.FILE_WRITE_DATA
    | ntsecuritycon.FILE_APPEND_DATA
    | ntsecuritycon.WRITE_DAC
    | ntsecuritycon.GENERIC_WRITE
    | ntsecuritycon.GENERIC_ALL
)
FILE = win32security.SE_FILE_OBJECT


def all_for(sid: str) -> str:
    return f"(A;OICI;FA;;;{sid})"


def _descriptor(entries: str) -> Any:
    return win32security.ConvertStringSecurityDescriptorToSecurityDescriptor(f"D:{entries}", 1)


def protect(path: str, entries: str = "") -> None:
    """Give access to administrators and to `entries`, and inherit none from the directory above."""
    what = (
        win32security.DACL_SECURITY_INFORMATION | win32security.PROTECTED_DACL_SECURITY_INFORMATION
    )
    with as_os_error():
        dacl = _descriptor(ADMIN_ENTRIES + entries).GetSecurityDescriptorDacl()
        win32security.SetNamedSecurityInfo(path, FILE, what, None, None, dacl, None)


def for_object(entries: str = "") -> Any:
    """Security attributes for a new event or job, which its maker and administrators may use."""
    attributes = pywintypes.SECURITY_ATTRIBUTES()
    own = users.sid_in(users.own_token())
    attributes.SECURITY_DESCRIPTOR = _descriptor(
        f"(A;;GA;;;SY)(A;;GA;;;BA)(A;;GA;;;{own}){entries}"
    )
    return attributes


def owner(path: str) -> str:
    with as_os_error():
        found = win32security.GetNamedSecurityInfo(
            path, FILE, win32security.OWNER_SECURITY_INFORMATION
        )
    return win32security.ConvertSidToStringSid(found.GetSecurityDescriptorOwner())


def give_to_administrators(path: str) -> None:
    sid = win32security.ConvertStringSidToSid(users.ADMINISTRATORS)
    with as_os_error():
        what = win32security.OWNER_SECURITY_INFORMATION
        win32security.SetNamedSecurityInfo(path, FILE, what, sid, None, None, None)


def of_everybody(path: str) -> int:
    """The access mask that every user is allowed."""
    with as_os_error():
        found = win32security.GetNamedSecurityInfo(
            path, FILE, win32security.DACL_SECURITY_INFORMATION
        )
    if not (dacl := found.GetSecurityDescriptorDacl()):
        return -1  # As on FAT, where all is open.
    allowed = 0
    for (kind, _), mask, *_, sid in map(dacl.GetAce, range(dacl.GetAceCount())):
        is_everybody = win32security.ConvertSidToStringSid(sid) in EVERYBODY
        allowed |= mask if is_everybody and kind == win32security.ACCESS_ALLOWED_ACE_TYPE else 0
    return allowed
