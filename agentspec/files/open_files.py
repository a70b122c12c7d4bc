"""The process's limit of open files. Each connection counts as one."""

import sys
from contextlib import suppress

# For our own files, MCP servers' pipes and idle connections.
_SPARE = 64

if sys.platform == "win32":

    def allow_connections(wanted: int) -> int:
        """Sockets do not count as files here."""
        return wanted
else:
    import resource

    def allow_connections(wanted: int) -> int:
        """Raise the limit as far as these need, or as far as it goes. Returns how many of them fit."""
        limits, needed = resource.getrlimit(resource.RLIMIT_NOFILE), wanted + _SPARE
        soft, hard = (needed if limit == resource.RLIM_INFINITY else min(limit, needed) for limit in limits)
        if soft < hard:
            with suppress(ValueError, OSError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (hard, limits[1]))
                soft = hard
        return soft - _SPARE
