"""This module opens the transcripts in a home, and reads them whole in either direction."""

from tower.archive.catalog import Catalog


def transcripts(home, brief=False):
    """Returns the transcript of each thread that has a log, or its lines in that of its whole swarm."""
    catalog = Catalog({"HOME": str(home)})
    list(catalog.list_logs())
    catalog.group_into_swarms([])
    logs = [log for swarm in catalog.swarms.values() for log in reversed(swarm.logs)]
    own = {log.thread: log.runtime.transcript(log.log, brief=brief) for log in logs}
    shared = [log for log in logs if log.runtime.logs_whole_swarm]
    return own | {
        name: log.runtime.transcript(log.log, name, brief) for log in shared for name in log.runtime.guests(log.log)
    }


def forwards(transcript):
    page = transcript.after()
    entries = list(page.entries)
    while page.has_later:
        page = transcript.after(page.end)
        entries += page.entries
    return entries


def backwards(transcript):
    page = transcript.before()
    entries = list(page.entries)
    while page.has_earlier:
        page = transcript.before(page.start)
        entries[:0] = page.entries
    return entries


def said(entries):
    return [(entry.kind, entry.full_text) for entry in entries]
