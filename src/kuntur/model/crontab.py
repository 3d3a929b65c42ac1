"""The next time that a crontab line names, in the local time zone."""

from datetime import UTC, datetime, timedelta, tzinfo

from cronsim import CronSim, CronSimError


class _LocalZone(tzinfo):
    """The C library's time zone. `astimezone()` gives only the offset of one moment."""

    def utcoffset(self, wall: datetime | None) -> timedelta:
        assert wall
        seconds = wall.replace(tzinfo=UTC).timestamp() - wall.replace(tzinfo=None).timestamp()
        return timedelta(seconds=round(seconds))

    def fromutc(self, utc: datetime) -> datetime:
        return datetime.fromtimestamp(utc.replace(tzinfo=UTC).timestamp()).replace(tzinfo=self)

    def dst(self, wall: datetime | None) -> None:
        return None

    def tzname(self, wall: datetime | None) -> None:
        return None


def next_time(line: str, after: float) -> int | None:
    """The first time after `after` that the line names. None if it is wrong or never comes.

    As in Debian's cron, a fixed time that daylight saving skips comes when the clock has been set
    forward, and one that it repeats comes once.
    """
    try:
        times = CronSim(line, datetime.fromtimestamp(after, _LocalZone()))
        return next((due for time in times if (due := int(time.timestamp())) > after), None)
    except (CronSimError, ValueError):  # Such as for a digit that `int` does not read.
        return None
